// Pages work without this script. It adds local times, live updates, the detail sheet without a
// reload, copy buttons and chart tooltips.

/** @type {Intl.DateTimeFormatOptions} */
const MINUTE = {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  hour12: false,
};
const brief = new Intl.DateTimeFormat(undefined, MINUTE);
const exact = new Intl.DateTimeFormat(undefined, { ...MINUTE, second: "2-digit" });

/** @param {ParentNode} root */
function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.textContent = (time.closest("[data-brief]") ? brief : exact).format(date);
    time.title = date.toString();
  }
}

/**
 * @param {Event} event
 * @param {string} selector
 */
function targetOf(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}

// What the server last sent for each live region, so that only real changes are swapped in.
/** @type {Map<string, string>} */
const sent = new Map();
for (const region of document.querySelectorAll("[data-live]"))
  sent.set(region.id, region.innerHTML);

/** @param {Element} region */
function isInUse(region) {
  const selection = getSelection();
  const isSelected = selection?.isCollapsed === false && selection.containsNode(region, true);
  return isSelected || region.querySelector("details[open], :active") !== null;
}

/** @param {Element} region */
function controlsOf(region) {
  return [...region.querySelectorAll("a"), ...region.querySelectorAll("button")];
}

/** @param {boolean} wasAskedFor */
async function refresh(wasAskedFor) {
  const url = location.href;
  const response = await fetch(url);
  if (url !== location.href) return;
  if (response.redirected || (wasAskedFor && !response.ok)) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const region = document.getElementById(fresh.id);
    const html = fresh.innerHTML;
    if (!region || sent.get(fresh.id) === html || (!wasAskedFor && isInUse(region))) continue;
    const focused = controlsOf(region).indexOf(
      /** @type {HTMLButtonElement} */ (document.activeElement),
    );
    const focusedId = focused >= 0 && document.activeElement?.id;
    const scrolled = region.querySelector(".scroll")?.scrollLeft ?? 0;
    sent.set(fresh.id, html);
    showLocalTimes(fresh);
    region.replaceChildren(...fresh.childNodes);
    region.querySelector(".scroll")?.scrollTo(scrolled, 0);
    (focusedId ? document.getElementById(focusedId) : controlsOf(region)[focused])?.focus({
      preventScroll: true,
    });
  }
}

async function keepFresh() {
  const pause = document.querySelector("[data-live=often]") ? 500 : 2000;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    // A failed round is made up for by the next.
    if (!document.hidden) await refresh(false).catch(() => {});
  }
}

/** @param {HTMLAnchorElement} link */
async function followSheetLink(link) {
  const opened = new URL(location.href).searchParams.get("open");
  history.pushState(null, "", link.href);
  await refresh(true);
  document
    .getElementById(link.id === "close" ? `row-${opened}` : "sheet")
    ?.focus({ preventScroll: true });
}

/** @param {HTMLElement} button */
async function copy(button) {
  const label = button.textContent;
  try {
    await navigator.clipboard.writeText(button.dataset.copy ?? "");
    button.textContent = "Copied";
    setTimeout(() => button.replaceChildren(label ?? ""), 1500);
  } catch {
    // Pages on plain http, and some frames, are refused the clipboard.
    prompt("Copy this:", button.dataset.copy);
  }
}

document.addEventListener("click", (event) => {
  const control = targetOf(event, "a, button, summary");
  const link = control ?? targetOf(event, "tr")?.querySelector("a[data-sheet]");
  const isPlainClick = !event.metaKey && !event.ctrlKey && getSelection()?.isCollapsed !== false;
  if (link instanceof HTMLAnchorElement && "sheet" in link.dataset && isPlainClick) {
    event.preventDefault();
    followSheetLink(link);
  } else if (control instanceof HTMLButtonElement) {
    if ("copy" in control.dataset) copy(control);
    if (control.dataset.confirm && !confirm(control.dataset.confirm)) event.preventDefault();
  }
});

document.addEventListener("keydown", (event) => {
  const close = document.getElementById("close");
  if (event.key === "Escape" && close instanceof HTMLAnchorElement) followSheetLink(close);
});

addEventListener("popstate", () => refresh(true));

const tooltip = document.body.appendChild(
  Object.assign(document.createElement("div"), { className: "tooltip", hidden: true }),
);
document.addEventListener("pointermove", (event) => {
  const column = targetOf(event, "[data-tip]");
  tooltip.hidden = !column;
  if (!(column instanceof SVGElement)) return;
  tooltip.textContent = `${brief.format(new Date(column.dataset.time ?? 0))}\n${column.dataset.tip}`;
  tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 8)}px`;
  tooltip.style.top = `${event.clientY + 14}px`;
});

// The URL holds UTC, so that a shared view means the same in every zone.
for (const local of document.querySelectorAll("input[type=datetime-local]")) {
  const utc = local.nextElementSibling;
  if (!(local instanceof HTMLInputElement && utc instanceof HTMLInputElement)) continue;
  const time = new Date(utc.value);
  if (utc.value)
    local.valueAsNumber = (Math.floor(time.getTime() / 60_000) - time.getTimezoneOffset()) * 60_000;
  local.addEventListener("change", () => {
    utc.value = local.value && new Date(local.value).toISOString();
  });
}

// The button that starts a job uses the choices that were last counted, so a change counts again.
for (const form of document.querySelectorAll("form[data-recount]")) {
  if (form instanceof HTMLFormElement) form.addEventListener("change", () => form.requestSubmit());
}

for (const form of document.querySelectorAll("form[role=search]")) {
  form.addEventListener("formdata", (event) => {
    const { formData } = /** @type {FormDataEvent} */ (event);
    for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
  });
}

// After a form's answer, a reload must not send the form again.
const page = document.querySelector("[data-page]")?.getAttribute("data-page");
if (page) history.replaceState(null, "", page);

showLocalTimes(document);
if (sent.size > 0) keepFresh();
