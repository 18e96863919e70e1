//! How the model's types are held in columns.

use rusqlite::{
    Error, ToSql,
    types::{Assign, FromSql, FromSqlError, FromSqlResult, Type, ValueRef},
};

use crate::model::{Kind, Time, Uid};

impl ToSql for Uid {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        self.0.as_bytes().to_sql(to)
    }
}

impl FromSql for Uid {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        <[u8; 16]>::column_result(value).map(|bytes| Self(uuid::Uuid::from_bytes(bytes)))
    }
}

impl ToSql for Time {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

impl ToSql for Kind {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        self.key().to_sql(to)
    }
}

impl FromSql for Kind {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Self::from_word(value.as_str()?).ok_or_else(|| FromSqlError::Other("a record is of an unknown kind".into()))
    }
}

/// For `map_err`. The parser's own message is left out, as it may quote a secret.
pub(super) fn unreadable(what: impl std::fmt::Display) -> impl FnOnce(serde_json::Error) -> Error {
    move |error| {
        let message = format!("the record of {what} cannot be read at column {}", error.column());
        Error::FromSqlConversionFailure(0, Type::Text, message.into())
    }
}

pub(super) fn unwritable(error: serde_json::Error) -> Error {
    Error::ToSqlConversionFailure(error.into())
}
