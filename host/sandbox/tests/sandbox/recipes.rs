use std::fs;

use proptest::prelude::*;
use sandplug_sandbox::{
    HostFolder,
    templates::{Base, Recipe, Step},
};

const DOCKERFILE: &str = r#"# A comment
ARG VERSION=12
FROM debian:${VERSION}

ENV A="b c" PATH=/opt:$PATH
WORKDIR /app
COPY --chown=user one two ./
RUN echo 1 \
  # between
  && echo 2
EXPOSE 80
ENTRYPOINT ["serve", "a b"]
CMD ["--port", "80"]
"#;

fn steps(recipe: &Recipe) -> Vec<String> {
    recipe.steps().iter().map(ToString::to_string).collect()
}

#[test]
fn a_dockerfile_is_the_same_however_it_was_saved() {
    for text in [DOCKERFILE.into(), format!("\u{feff}{}", DOCKERFILE.replace('\n', "\r\n"))] {
        let recipe = Recipe::from_dockerfile(&text).unwrap();
        assert!(matches!(&recipe.base, Base::Image(image, None) if image == "debian:12"));
        let expected = "USER root|WORKDIR /|ENV A|ENV PATH|WORKDIR /app|COPY one /app/|\
                        COPY two /app/|RUN echo 1   && echo 2|USER user";
        assert_eq!(steps(&recipe).join("|"), expected);
        assert_eq!(recipe.steps()[2], Step::Env("A".into(), "b c".into()));
        assert_eq!(recipe.steps()[3], Step::Env("PATH".into(), "/opt:${PATH}".into()));
        assert_eq!(recipe.start.unwrap(), "serve 'a b' --port 80");
    }
}

#[test]
fn what_a_template_cannot_have_is_refused_with_its_line() {
    for line in ["FROM b", "COPY --from=a b c", "ADD a.tgz /", "VOLUME /a", "WORKDIR $UNSET"] {
        let failure = Recipe::from_dockerfile(&format!("FROM a\n\n{line}\n")).unwrap_err();
        assert!(failure.message().contains("at line 3"), "{line}: {failure}");
    }
}

#[test]
fn packages_are_installed_as_root_and_their_names_stay_text() {
    for (manager, ending) in
        [("apt", "recommends"), ("pip", "install"), ("npm", "global"), ("bun", "global")]
    {
        let steps = steps(&Recipe::from_template("base").install(manager, ["a>=1; b"]));
        assert_eq!([&steps[0], &steps[2]], ["USER root", "USER user"]);
        assert!(steps[1].ends_with(&format!("{ending} 'a>=1; b'")), "{steps:?}");
    }
}

#[tokio::test]
async fn a_dockerignore_holds_however_it_was_saved() {
    let dir = tempfile::TempDir::new().unwrap();
    fs::create_dir_all(dir.path().join("build/deep")).unwrap();
    for name in ["a.log", "b", "build/keep", "build/deep/drop"] {
        fs::write(dir.path().join(name), "").unwrap();
    }
    let rules = "*.log\n\n# why\n/build/\n!build/keep \n.dockerignore\n";
    for rules in [rules.into(), format!("\u{feff}{}", rules.replace('\n', "\r\n"))] {
        fs::write(dir.path().join(".dockerignore"), rules).unwrap();
        let mut recipe = Recipe::from_template("base").copy(".", "/app");
        recipe.context = Some(HostFolder::open(dir.path(), 0).unwrap());
        let bundles = recipe.bundles().await.unwrap();
        let paths: Vec<_> = bundles[&0].items.iter().map(|item| &item.path).collect();
        assert_eq!(paths, ["", "b", "build/keep"]);
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_dockerfile_is_read_or_refused(
        at in 0..DOCKERFILE.len(),
        insert in r#"[A-Zé"'\[\]=$\\{}<#\n -]{0,12}"#,
    ) {
        let mut text = DOCKERFILE.to_owned();
        text.insert_str(at, &insert);
        if let Err(failure) = Recipe::from_dockerfile(&text) {
            prop_assert_eq!(failure.code(), "template.dockerfile");
        }
    }
}
