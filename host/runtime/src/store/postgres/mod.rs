//! A store in PostgreSQL, which hosts on any number of machines may share.

mod url;

use std::{error::Error as _, fmt, sync::Arc, time::Duration};

use deadpool_postgres::{Client, Manager, Pool, PoolError};
use sandplug_sandbox::{Failure, FailureKind, Result, async_trait};
use tokio::{
    sync::OnceCell,
    time::{Instant, timeout_at},
};
use tokio_postgres::{
    error::SqlState,
    types::{FromSqlOwned, ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{StateStore, StateWrite, Written};
use crate::Error;

const VERSION: i32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
const MAX_CONNECTIONS: usize = 8;
/// For one read or write, with its wait for a connection.
const TIME_LIMIT: Duration = Duration::from_secs(10);

type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// A [`StateStore`] in a PostgreSQL database. Clones share a pool of 8 connections.
#[derive(Clone)]
pub struct PostgresStore {
    pool: Pool,
    has_tables: Arc<OnceCell<()>>,
}

impl PostgresStore {
    /// The store at a URL such as `postgres://user:password@db.example.com/agents`.
    ///
    /// It connects at first use, and then makes its tables if they are missing. Beyond loopback it
    /// needs TLS with a valid certificate, unless the URL says `sslmode=disable`.
    pub fn new(url: &str) -> Result<Self, Error> {
        let unfit = |fix| Error::Setting(format!("cannot use the state store's URL: {fix}"));
        let (config, tls) = url::parse(url).map_err(unfit)?;
        let pool = Pool::builder(Manager::new(config, MakeRustlsConnect::new(tls)));
        let pool = pool.max_size(MAX_CONNECTIONS).build().map_err(|it| unfit(it.to_string()))?;
        Ok(Self { pool, has_tables: Arc::default() })
    }

    async fn evaluate<T: FromSqlOwned>(&self, sql: &str, parameters: Parameters<'_>) -> Result<T> {
        let deadline = Instant::now() + TIME_LIMIT;
        let client = timeout_at(deadline, self.pool.get()).await.map_err(|_| Fault::Silent)?;
        let client = client.map_err(Fault::from)?;
        let evaluating = async {
            self.has_tables.get_or_try_init(|| make_tables(&client)).await?;
            evaluate(&client, sql, parameters).await
        };
        if let Ok(outcome) = timeout_at(deadline, evaluating).await {
            return Ok(outcome?);
        }
        // Whoever got this connection next would wait behind the query.
        drop(Client::take(client));
        Err(Fault::Silent.into())
    }
}

#[async_trait]
impl StateStore for PostgresStore {
    async fn get(&self, space: &str, key: &str) -> Result<Option<Vec<u8>>> {
        let sql = "(SELECT value FROM sandplug_entries WHERE space = $1 AND key = $2)";
        self.evaluate(sql, &[(&space.as_bytes(), Type::BYTEA), (&key.as_bytes(), Type::BYTEA)])
            .await
    }

    async fn keys(&self, space: &str, prefix: &str) -> Result<Vec<String>> {
        // No text holds the byte 0xFF.
        let sql = "ARRAY(SELECT key FROM sandplug_entries WHERE space = $1
                   AND key >= $2 AND key < $2 || decode('ff', 'hex') ORDER BY key)";
        let (space, prefix) = (space.as_bytes(), prefix.as_bytes());
        let keys: Vec<Vec<u8>> =
            self.evaluate(sql, &[(&space, Type::BYTEA), (&prefix, Type::BYTEA)]).await?;
        Ok(keys.iter().map(|key| String::from_utf8_lossy(key).into_owned()).collect())
    }

    async fn write(&self, write: StateWrite<'_>) -> Result<Written> {
        let [max_keys, max_bytes] =
            [write.max_keys, write.max_bytes].map(|most| i64::try_from(most).unwrap_or(i64::MAX));
        let parameters: Parameters<'_> = &[
            (&write.space.as_bytes(), Type::BYTEA),
            (&write.key.as_bytes(), Type::BYTEA),
            (&write.value, Type::BYTEA),
            (&write.expected.is_some(), Type::BOOL),
            (&write.expected.flatten(), Type::BYTEA),
            (&max_keys, Type::INT8),
            (&max_bytes, Type::INT8),
        ];
        let sql = "sandplug_write($1, $2, $3, $4, $5, $6, $7)";
        Ok(match self.evaluate::<String>(sql, parameters).await?.as_str() {
            "done" => Written::Done,
            "mismatch" => Written::Mismatch,
            _ => Written::OverQuota,
        })
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}

/// Each time with the version, since another host may upgrade the tables while this one runs.
async fn evaluate<T: FromSqlOwned>(
    client: &Client,
    expression: &str,
    parameters: Parameters<'_>,
) -> Result<T, Fault> {
    let sql = format!(
        "SELECT version, CASE WHEN version = {VERSION} THEN {expression} END FROM sandplug_version"
    );
    let row = loop {
        match client.query_typed_one(&sql, parameters).await {
            // Only where the database's default isolation is a strict one. Nothing was written.
            Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {}
            row => break row?,
        }
    };
    match row.try_get(0)? {
        VERSION => Ok(row.try_get(1)?),
        later => Err(Fault::Version(later)),
    }
}

async fn make_tables(client: &Client) -> Result<(), Fault> {
    let check = || evaluate::<bool>(client, "true", &[]);
    match check().await {
        Err(Fault::Database(error)) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
            // The statements are one transaction, and another host may have been quicker.
            let made = client.batch_execute(SCHEMA).await;
            check().await.map(drop).map_err(|fault| made.err().map_or(fault, Fault::from))
        }
        checked => checked.map(drop),
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Database(#[from] tokio_postgres::Error),
    #[error("its database has not answered within 10 seconds; check it, and try again")]
    Silent,
    #[error("it has version {0}, but this host reads only {VERSION}; upgrade the host")]
    Version(i32),
}

impl From<PoolError> for Fault {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => Self::Database(error),
            _ => Self::Silent,
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        use FailureKind::{Failed, Limit, Unavailable};

        let (kind, code, reason) = match &fault {
            Fault::Version(_) => (Failed, "state.version", fault.to_string()),
            Fault::Silent => (Unavailable, "state.store", fault.to_string()),
            Fault::Database(error) => {
                let (kind, fix) = match error.code().and_then(|code| code.code().get(..2)) {
                    // No connection, a lock that is held, or a server that starts or stops.
                    None | Some("08" | "55" | "57") => {
                        (Unavailable, "check that it runs, and try again")
                    }
                    Some("53") => (Limit, "give it more disk space, memory or connections"),
                    Some(_) => (Failed, "check its URL, and that its user may create tables"),
                };
                // An error's detail can quote values.
                let cause = match (error.as_db_error(), error.source()) {
                    (Some(refusal), _) => refusal.message().into(),
                    (None, Some(cause)) => format!("{error}: {cause}"),
                    (None, None) => error.to_string(),
                };
                (kind, "state.store", format!("its database failed ({cause:.300}); {fix}"))
            }
        };
        Self::new(kind, code, format!("the host's state store can't be used: {reason}"))
    }
}
