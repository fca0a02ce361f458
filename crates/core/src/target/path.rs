//! Finds the secrets in a URL's path. At many hosted receivers, knowing the path is all that it takes
//! to post.

use percent_encoding::percent_decode_str;

use crate::secret::{MASK, MIN_REDACTED_BYTES};

/// `None` if the path has no secret.
pub(super) fn masked(path: &str) -> Option<String> {
    segments(path).any(|(_, is_secret)| is_secret).then(|| {
        let shown = segments(path).map(|(text, is_secret)| if is_secret { MASK } else { text });
        shown.collect::<Vec<_>>().join("/")
    })
}

/// Replaces each mask with the secret that `earlier` has at the same position.
pub(super) fn unmasked(path: &str, earlier: &str) -> String {
    let mut earlier = segments(earlier);
    let restored = path.split('/').map(|text| match earlier.next() {
        Some((secret, true)) if text == MASK => secret,
        _ => text,
    });
    restored.collect::<Vec<_>>().join("/")
}

/// Each secret segment. One may be too short to redact alone, so neighbours also come joined, and if
/// that is still too short, the whole path stands for them.
pub(super) fn secrets(path: &str) -> Vec<String> {
    let (segments, mut secrets) = (segments(path).collect::<Vec<_>>(), Vec::new());
    for run in segments.split(|(_, is_secret)| !is_secret).filter(|run| !run.is_empty()) {
        let run: Vec<_> = run.iter().map(|(text, _)| text.to_string()).collect();
        if run.join("/").len() < MIN_REDACTED_BYTES {
            secrets.push(path.into());
        }
        if run.len() > 1 {
            // PHP escapes slashes in JSON.
            secrets.extend([run.join("/"), run.join(r"\/")]);
        }
        secrets.extend(run);
    }
    secrets.sort_unstable();
    secrets.dedup();
    secrets
}

/// Each segment, and whether it is a secret.
fn segments(path: &str) -> impl Iterator<Item = (&str, bool)> {
    path.split('/').scan(("", false), |previous, text| {
        let is_secret = !text.is_empty()
            && !text.contains(MASK)
            && (announces_secret(previous.0)
                || (previous.1 && text.len() >= 20 && text.chars().all(char::is_alphanumeric))
                || calls_itself_secret(text)
                || !reads_as_words(&percent_decode_str(text).decode_utf8_lossy()));
        *previous = (text, is_secret);
        Some(*previous)
    })
}

/// A long number counts, because Zapier and Discord put an account's id before the token.
fn announces_secret(segment: &str) -> bool {
    ["key", "token", "secret"].iter().any(|word| segment.eq_ignore_ascii_case(word))
        || (segment.len() >= 4 && segment.bytes().all(|it| it.is_ascii_digit()))
}

/// Such as `my-secret-hook`, which someone has made up in place of a random token.
fn calls_itself_secret(segment: &str) -> bool {
    let has = |word: &str| {
        segment.as_bytes().windows(word.len()).any(|it| it.eq_ignore_ascii_case(word.as_bytes()))
    };
    segment.len() >= 12 && (has("secret") || has("token"))
}

/// Random text breaks into many short words, or has one that nobody would write.
fn reads_as_words(segment: &str) -> bool {
    // An odd word has a digit, or fewer than three letters.
    let (mut count, mut odd) = (0, 0);
    for word in segment.split(|it: char| !it.is_alphanumeric()).flat_map(words) {
        let letters = word.trim_end_matches(|it: char| it.is_ascii_digit());
        let (length, digits) = (letters.chars().count(), word.len() - letters.len());
        let max_length = if letters.contains(char::is_lowercase) { 20 } else { 8 };
        let consonants = letters.split(is_vowel).map(str::len).max().unwrap_or(0);
        if length > max_length || consonants > 5 || digits > if length == 0 { 3 } else { 2 } {
            return false;
        }
        count += 1;
        odd += usize::from(length < 3 || digits > 0);
    }
    let is_unbroken = segment.chars().all(char::is_alphanumeric);
    let max_odd = match segment.len() {
        16.. if is_unbroken => usize::from(segment.ends_with(|it: char| it.is_ascii_digit())),
        8.. if is_unbroken => 1,
        _ => 2,
    };
    odd <= max_odd && count <= (segment.len() / 4).max(3)
}

/// A word ends after its digits, and before a capital: `oauth2`, `API`, `Callback`.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_end = |&end: &usize| match text.as_bytes()[end - 1..] {
            [b'0'..=b'9', next, ..] => !next.is_ascii_digit(),
            [b'a'..=b'z', b'A'..=b'Z', ..] | [b'A'..=b'Z', b'A'..=b'Z', b'a'..=b'z', ..] => true,
            _ => false,
        };
        let word;
        (word, text) = text.split_at((1..text.len()).find(is_end).unwrap_or(text.len()));
        Some(word).filter(|word| !word.is_empty())
    })
}

/// Letters outside ASCII count as vowels, as tokens do not have them.
fn is_vowel(letter: char) -> bool {
    matches!(letter.to_ascii_lowercase(), 'a' | 'e' | 'i' | 'o' | 'u' | 'y') || !letter.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tokens_of_hosted_receivers_are_masked() {
        let uuid = "3f2b8c1e-9a4d-4e7b-b1c2-5d6e7f8a9b0c";
        for (path, expected) in [
            ("/services/T024BE7LD/B01M3K9QZ2X/abcdEfghIjklMnopQrstUvwx", "/services/***/***/***"),
            ("/services/T00000000/B00000000/XXXXXXXXXXXXXXXXXXXXXXXX", "/services/***/***/***"),
            ("/hooks/SuperSecretHookToken", "/hooks/***"),
            ("/hooks/catch/123456/abcdef/", "/hooks/catch/***/***/"),
            ("/api/webhooks/1029384756102938475/aB-x_9Qz/slack", "/api/webhooks/***/***/slack"),
            (
                &format!("/webhookb2/{uuid}@{uuid}/IncomingWebhook/9f86d081884c7d65/{uuid}"),
                "/webhookb2/***/IncomingWebhook/***/***",
            ),
            ("/k7qmx2vhw9rtb4ncy8dfj3pls6gza5eu", "/***"),
            ("/trigger/paid/with/key/banana", "/trigger/paid/with/key/***"),
            (&format!("/webhook/{uuid}/order-notifications"), "/webhook/***/order-notifications"),
        ] {
            assert_eq!(masked(path).as_deref(), Some(expected));
            assert_eq!(unmasked(expected, path), path);
        }
    }

    #[test]
    fn ordinary_paths_stay_visible() {
        for path in [
            "/",
            "/hook/12/",
            "/api/v1/webhooks/PaymentCallback",
            "/wc-api/payment_gateway.php",
            "/wp-json/wc/v3/WC_Gateway_Paypal",
            "/v2beta1/n8n/b2b/oauth2/token",
            "/IPNHandler.ashx/paymentnotifications/stripeWebhookV2",
            "/thanh-to%C3%A1n/%E6%94%AF%E4%BB%98",
            "/bot***/sendMessage",
        ] {
            assert_eq!(masked(path), None, "{path}");
        }
    }

    #[test]
    fn nearly_all_random_tokens_are_masked() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut missed = |length, letter: fn(&mut fastrand::Rng) -> char| {
            let mut token = || (0..length).map(|_| letter(&mut random)).collect::<String>();
            (0..10_000).filter(|_| masked(&token()).is_none()).count()
        };
        assert!(missed(24, |it| it.alphanumeric()) <= 10);
        assert!(missed(32, |it| it.digit(36)) <= 10);
        assert!(missed(32, |it| it.digit(16)) <= 10);
    }
}
