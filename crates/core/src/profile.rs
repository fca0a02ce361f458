//! Named sets of policy defaults. They are data: no code branches on a profile's name.

use std::collections::BTreeMap;

use crate::{
    invalid::{Invalid, require},
    policy::{Policy, PolicyFields},
};

#[derive(Clone, Debug)]
pub struct Profiles {
    policies: BTreeMap<String, Policy>,
    default: String,
}

impl Profiles {
    /// The built-in profiles and the operator's, which start from `standard`.
    pub fn new(own: &BTreeMap<String, PolicyFields>, default: &str) -> Result<Self, Invalid> {
        let mut policies: BTreeMap<String, Policy> =
            serde_json::from_str(include_str!("profiles.json")).expect("valid built-in profiles");
        for (name, fields) in own {
            let (name, path) = (normalise(name), format!("profiles.{name}"));
            require(!policies.contains_key(&name), &path, "exists already; choose another name")?;
            let policy = policies["standard"].with(fields).map_err(|fault| fault.within(&path))?;
            policies.insert(name, policy);
        }
        let profiles = Self { policies, default: normalise(default) };
        profiles.get(None).map_err(|fault| Invalid::new("default_profile", fault.reason))?;
        Ok(profiles)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.policies.keys().map(String::as_str)
    }

    /// The named profile, or the default one, with its name as it is stored.
    pub fn get(&self, name: Option<&str>) -> Result<(&String, &Policy), Invalid> {
        self.policies.get_key_value(&normalise(name.unwrap_or(&self.default))).ok_or_else(|| {
            let names: Vec<_> = self.names().collect();
            Invalid::new("profile", format!("must be one of {}", names.join(", ")))
        })
    }
}

fn normalise(name: &str) -> String {
    name.trim().to_lowercase()
}
