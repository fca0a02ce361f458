//! What a panic leaves behind. No input is known to cause one, so these cannot be end-to-end tests.

use tempfile::TempDir;

use super::*;

async fn open() -> (Store, Notices, TempDir) {
    let folder = TempDir::new().unwrap();
    let config = Config {
        location: Location::Embedded(folder.path().join("store")),
        min_free_bytes: 0,
        encryption_key: String::from("key").into(),
        previous_encryption_key: None,
        may_create: true,
    };
    let (store, notices) = Store::open(config).await.unwrap();
    (store, notices, folder)
}

#[tokio::test]
async fn a_panic_in_a_read_or_a_change_fails_that_alone() {
    let (store, _notices, _folder) = open().await;
    for _ in 0..5 {
        let read = store.readers.read(|_| -> Result<()> { panic!("in a read") });
        assert!(matches!(read.await, Err(Error::Fault(_))));
    }
    let change = store.change(Owner::Server, |tx| -> Result<()> {
        tx.db.execute("UPDATE head SET last_event = 7", &[])?;
        panic!("in a change")
    });
    assert!(matches!(change.await, Err(Error::Fault(_))));
    store.change(Owner::Server, |_| Result::Ok(())).await.unwrap();
    assert_eq!(store.readers.read(Head::read).await.unwrap().last_event, 0);
}

#[tokio::test]
async fn any_other_panic_in_the_writer_halts_the_store() {
    let (store, mut notices, _folder) = open().await;
    assert!(store.on_writer(Owner::Server, |_| panic!("in the writer")).await.is_err());
    assert!(matches!(notices.recv().await, Some(Notice::Halted(_))));
    assert!(store.check().await.is_err());
}
