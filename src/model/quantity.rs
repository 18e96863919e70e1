//! Kubernetes quantities, held exactly.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An amount of a resource in thousandths of its unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

impl Quantity {
    pub const ZERO: Self = Self(0);

    pub const fn from_milli(milli: i128) -> Self {
        Self(milli)
    }

    pub const fn from_units(units: i64) -> Self {
        Self(units as i128 * 1000)
    }

    pub const fn milli(self) -> i128 {
        self.0
    }

    /// Whole units, rounded up.
    pub fn units(self) -> i64 {
        i64::try_from(self.0.saturating_add(999) / 1000).unwrap_or(i64::MAX)
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let scale = match suffix {
            "m" => 1,
            "" => 1000,
            "Ki" => 1000 << 10,
            "Mi" => 1000 << 20,
            "Gi" => 1000 << 30,
            _ => return Err(format!("`{text}` is not a quantity")),
        };
        let whole: i64 = number.parse().map_err(|_| format!("`{text}` is not a quantity"))?;
        Ok(Self(i128::from(whole) * scale))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 == 0 { write!(f, "{}", self.0 / 1000) } else { write!(f, "{}m", self.0) }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        k8s_openapi::apimachinery::pkg::api::resource::Quantity::deserialize(deserializer)?
            .0
            .parse()
            .map_err(de::Error::custom)
    }
}
