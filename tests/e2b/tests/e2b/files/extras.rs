//! Gzip, metadata and signed URLs.

use reqwest::Url;

use super::*;

#[tokio::test]
async fn gzip_shrinks_the_wire_and_not_the_file() {
    let fixture = Fixture::new().await;
    let (files, text) = (fixture.files.clone().with_gzip().unwrap(), "line\n".repeat(100_000));
    files.write(&path("whole"), text.clone().into()).await.unwrap();
    let chunks = stream::iter([Ok(text.clone().into())]).boxed();
    assert_eq!(files.write_stream(&path("streamed"), chunks).await.unwrap(), 500_000);
    files.write(&path("empty"), "".into()).await.unwrap();
    let uploads = fixture.transfers();
    assert_eq!(uploads.len(), 3);
    for request in uploads {
        assert_eq!(request.headers["content-encoding"], "gzip");
        assert!(request.body.starts_with(&[0x1f, 0x8b]) && request.body.len() < 50_000);
    }
    for (name, content) in [("whole", &*text), ("streamed", &*text), ("empty", "")] {
        assert!(fixture.text(name).await == content, "{name}");
        assert!(files.read(&path(name), usize::MAX).await.unwrap() == content.as_bytes(), "{name}");
        let asked =
            fixture.transfers().into_iter().map(|sent| sent.headers["accept-encoding"].clone());
        assert_eq!(asked.collect::<Vec<_>>(), ["gzip"; 2]);
    }
    assert_eq!(code(files.read(&path("whole"), 1000).await), "file.too-large");
}

#[tokio::test]
async fn each_write_replaces_the_metadata() {
    let fixture = Fixture::new().await;
    let files = fixture.files.clone().with_metadata([("Owner", "a b: \"c\""), ("n", "1")]).unwrap();
    files.write_stream(&path("a"), source(["x"])).await.unwrap();
    let batch = vec![NewFile::new(path("b"), ""), NewFile::new(path("c"), "")];
    files.write_many(batch).await.into_iter().for_each(Result::unwrap);
    let expected =
        BTreeMap::from([("owner".into(), "a b: \"c\"".into()), ("n".into(), "1".into())]);
    for name in ["a", "b", "c"] {
        assert_eq!(fixture.files.metadata(&path(name)).await.unwrap(), expected);
    }
    fixture.files.write(&path("a"), "y".into()).await.unwrap();
    assert!(fixture.files.metadata(&path("a")).await.unwrap().is_empty());
    assert_eq!(code(fixture.files.metadata(&path("nope")).await), "file.not-found");
}

#[tokio::test]
async fn metadata_that_would_not_arrive_intact_is_refused() {
    let fixture = Fixture::new().await;
    let judge = |pairs: &[(&str, &str)]| code(fixture.files.clone().with_metadata(pairs.to_vec()));
    let long = "x".repeat(4096);
    for key in ["", "a b", "a:b", "a\"b", "é", "a\r\nb", &long[..247]] {
        assert_eq!(judge(&[(key, "v")]), "file.metadata", "{key}");
    }
    for value in ["é", "a\tb", "a\r\nb: c", " a", "a ", &long[..4087]] {
        assert_eq!(judge(&[("k", value)]), "file.metadata", "{value}");
    }
    assert_eq!(judge(&[("k", "1"), ("K", "2")]), "file.metadata");
    assert_eq!([judge(&[(&long[..246], "")]), judge(&[("k", &long[..4086])])], ["ok"; 2]);
}

#[tokio::test]
async fn what_an_old_envd_cannot_do_is_refused() {
    let fixture = Fixture::with_envd("0.1.3").await;
    let codes = [
        code(fixture.files.clone().with_gzip()),
        code(fixture.files.clone().with_metadata([("k", "v")])),
        code(fixture.files.metadata(&path(".")).await),
    ];
    assert_eq!(codes, ["envd.too-old"; 3]);
    assert!(fixture.requests().is_empty());
}

async fn files_with_token(rig: &Rig, token: Option<&str>) -> E2bFiles {
    let access = json!({ "sandboxID": "abc", "envdVersion": "0.6.13", "envdAccessToken": token });
    rig.standin.inject(Rule::on("POST", "/v2/sandboxes"), answer(201, &access));
    rig.sandbox().await.filesystem()
}

#[tokio::test]
async fn a_signature_matches_the_known_vector() {
    let rig = Rig::new();
    let files = files_with_token(&rig, Some("tok")).await.as_user("user");
    let expiry = UNIX_EPOCH + Duration::from_secs(1_700_000_000);
    let url = files.upload_url(&path("a.txt"), Some(expiry)).unwrap();
    let expected = "/files?path=%2Fhome%2Fuser%2Fa.txt&username=user\
                    &signature=v1_x09R0%2BVxB2mRzkxWcRyFCpiJmFv0okUrtgQ6q12G0jM\
                    &signature_expiration=1700000000";
    assert_eq!(url, format!("{}{expected}", rig.standin.env()["E2B_SANDBOX_URL"]));

    let unsecured = files_with_token(&rig, None).await;
    assert_eq!(code(unsecured.download_url(&path("a.txt"), None)), "file.invalid");
}

/// Sends a bare request to the stand-in. Only its address lacks the sandbox's id.
async fn status_of(fixture: &Fixture, method: &str, url: &str, body: &str) -> String {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let url = Url::parse(url).unwrap();
    let request = format!(
        "{method} /files?{} HTTP/1.1\r\nhost: {}\r\nconnection: close\r\ne2b-sandbox-id: {}\r\n\
         e2b-sandbox-port: 49983\r\ncontent-type: application/octet-stream\r\n\
         content-length: {}\r\n\r\n{body}",
        url.query().unwrap(),
        url.authority(),
        fixture.sandbox.id(),
        body.len(),
    );
    let mut connection = tokio::net::TcpStream::connect(url.authority()).await.unwrap();
    connection.write_all(request.as_bytes()).await.unwrap();
    let mut start = [0; "HTTP/1.1 200".len()];
    connection.read_exact(&mut start).await.unwrap();
    String::from_utf8_lossy(&start[9..]).into_owned()
}

#[tokio::test]
async fn a_signed_url_opens_one_file_one_way_until_it_expires() {
    let fixture = Fixture::new().await;
    let (name, hour) = ("a b&c=é+%41", Duration::from_hours(1));
    let upload = fixture.files.upload_url(&path(name), Some(SystemTime::now() + hour)).unwrap();
    let download = fixture.files.download_url(&path(name), None).unwrap();
    let expired = fixture.files.download_url(&path(name), Some(SystemTime::now() - hour)).unwrap();
    assert_eq!(status_of(&fixture, "POST", &upload, "signed").await, "200");
    assert_eq!(status_of(&fixture, "GET", &download, "").await, "200");
    assert_eq!(status_of(&fixture, "GET", &expired, "").await, "401");
    assert_eq!(status_of(&fixture, "POST", &download, "changed").await, "401");

    assert_eq!(fixture.text(name).await, "signed");
    let token = &fixture.requests().pop().unwrap().headers["x-access-token"];
    assert!(!upload.contains(token) && !download.contains(token));
}
