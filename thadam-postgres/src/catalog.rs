//! What the server says of a table.

use serde::Deserialize;
use tokio_postgres::types::Type;

use crate::connection::Connection;
use crate::error::RequestError;

/// Text that changes with the name or type of any column of the table `$1`.
pub const SIGNATURE: &str = "(SELECT string_agg(concat_ws(' ', attname, atttypid, atttypmod), ',' \
     ORDER BY attnum) FROM pg_catalog.pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0)";

const COLUMNS: &str = "
    SELECT attname AS name,
           format_type(atttypid, atttypmod) AS type_name,
           (CASE typtype WHEN 'd' THEN typbasetype ELSE atttypid END)::int8 AS type_id,
           CASE typtype WHEN 'd' THEN typtypmod ELSE atttypmod END AS modifier,
           attnotnull AND NOT atthasdef AND attidentity = '' AS needs_a_value,
           coalesce(adbin::text LIKE '{CONST%', false) AS has_a_constant_default
    FROM pg_catalog.pg_attribute
    JOIN pg_catalog.pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_catalog.pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = class.oid AND attnum > 0 AND NOT attisdropped";

/// `indnullsnotdistinct` came with version 15, so it is not named as a column.
const KEYS: &str = "
    SELECT ARRAY(SELECT attname FROM pg_catalog.pg_attribute
                 WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
                ) AS columns,
           to_jsonb(pg_index) @> '{\"indnullsnotdistinct\": true}' AS nulls_are_equal
    FROM pg_catalog.pg_index
    WHERE indrelid = class.oid AND indisunique AND indisvalid AND indimmediate
          AND indpred IS NULL AND indexprs IS NULL
    ORDER BY indnkeyatts, indexrelid";

#[derive(Deserialize)]
pub struct Description {
    pub signature: String,
    /// As against a view or a foreign table, which can have no index.
    pub is_a_table: bool,
    pub is_unlogged: bool,
    pub is_partitioned: bool,
    pub columns: Vec<StoredColumn>,
    /// The unique indexes that an upsert can rely on for every row, the narrowest first.
    pub keys: Vec<Key>,
}

#[derive(Deserialize)]
pub struct StoredColumn {
    pub name: String,
    pub type_name: String,
    /// Of a domain, this and `modifier` are its base type's.
    pub type_id: u32,
    pub modifier: i32,
    pub needs_a_value: bool,
    pub has_a_constant_default: bool,
}

#[derive(Deserialize)]
pub struct Key {
    pub columns: Vec<String>,
    pub nulls_are_equal: bool,
}

impl Description {
    /// `None` if there is no such table. It takes no lock, and needs no right on the table.
    pub async fn read(
        connection: &mut Connection,
        table: &str,
    ) -> Result<Option<Self>, RequestError> {
        let sql = format!(
            "SELECT json_build_object(
                'signature', coalesce({SIGNATURE}, ''),
                'is_a_table', relkind IN ('r', 'p'),
                'is_unlogged', relpersistence = 'u',
                'is_partitioned', relkind = 'p',
                'columns', ARRAY(SELECT to_json(one) FROM ({COLUMNS}) AS one),
                'keys', ARRAY(SELECT to_json(one) FROM ({KEYS}) AS one)
             )::text FROM pg_catalog.pg_class AS class WHERE oid = to_regclass($1)"
        );
        let parameters = [(&table as _, Type::TEXT)];
        let row = connection.ask(|client| client.query_typed_opt(&sql, &parameters)).await?;
        let Some(row) = row else { return Ok(None) };
        serde_json::from_str(row.try_get(0).map_err(RequestError::Client)?).map_err(|error| {
            RequestError::Unfit(format!(
                "the server does not describe it as PostgreSQL does ({error})"
            ))
        })
    }

    pub fn column(&self, name: &str) -> Option<&StoredColumn> {
        self.columns.iter().find(|column| column.name == name)
    }
}
