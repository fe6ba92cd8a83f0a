//! A Dockerfile as a recipe.

use std::collections::BTreeMap;

use parse_dockerfile::{Command, Flag, Instruction, Source, UnescapedString};

use super::{Recipe, expand, words::split};
use crate::{Failure, Result};

const MAX_BYTES: usize = 1 << 20;
const ARCHIVES: [&str; 6] = [".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst"];

type Reading<T> = std::result::Result<T, String>;

impl Recipe {
    /// Reads a Dockerfile of one stage. Its `ENTRYPOINT` and `CMD` become the start script.
    ///
    /// It starts as `root` in `/`, and ends as `user` unless it names another. `ARG` sets a
    /// variable. `EXPOSE`, `LABEL` and `MAINTAINER` only describe an image, and change nothing.
    /// What a template cannot have is refused, with its line.
    pub fn from_dockerfile(text: &str) -> Result<Self> {
        let unfit = |reason: String| {
            Failure::invalid("template.dockerfile", format!("the Dockerfile {reason}"))
        };
        if text.len() > MAX_BYTES {
            return Err(unfit("is longer than 1 MiB".into()));
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let file = parse_dockerfile::parse(&text)
            .map_err(|error| unfit(format!("is malformed: {error}")))?;
        if file.parser_directives.escape.is_some_and(|escape| escape.value.value != '\\') {
            return Err(unfit("sets another escape character; use the backslash".into()));
        }
        let mut reader = Reader::default();
        for instruction in &file.instructions {
            reader.take(instruction).map_err(|reason| {
                let before = text.get(..start_of(instruction)).unwrap_or_default();
                unfit(format!("at line {}: {reason}", before.matches('\n').count() + 1))
            })?;
        }
        reader.finish().map_err(unfit)
    }
}

#[derive(Default)]
struct Reader {
    recipe: Option<Recipe>,
    variables: BTreeMap<String, String>,
    names_user: bool,
    /// Each as a script, and whether it was given as one.
    entrypoint: Option<(String, bool)>,
    command: Option<(String, bool)>,
}

impl Reader {
    fn take(&mut self, instruction: &Instruction<'_>) -> Reading<()> {
        let recipe = match (instruction, self.recipe.take()) {
            (Instruction::Arg(it), recipe) => {
                self.recipe = self.assign(recipe, &it.arguments.value, true)?;
                return Ok(());
            }
            (Instruction::From(it), None) => {
                refuse_flags(&it.options)?;
                Recipe::from_image(self.word(&it.image)?).user("root").workdir("/")
            }
            (Instruction::From(_), Some(_)) => {
                return Err("multi-stage builds are not supported; use a single `FROM`".into());
            }
            (_, None) => return Err("`FROM` must come first".into()),
            (Instruction::Env(it), recipe) => {
                self.recipe = self.assign(recipe, &it.arguments.value, false)?;
                return Ok(());
            }
            (_, Some(recipe)) => self.step(instruction, recipe)?,
        };
        self.recipe = Some(recipe);
        Ok(())
    }

    fn step(&mut self, instruction: &Instruction<'_>, recipe: Recipe) -> Reading<Recipe> {
        match instruction {
            Instruction::Run(it) => {
                refuse_flags(&it.options)?;
                return match (script(&it.arguments)?.0, it.here_docs.as_slice()) {
                    (script, []) => Ok(recipe.run(script)),
                    (script, [body]) if script.is_empty() => Ok(recipe.run(&*body.value)),
                    _ => Err("give `RUN` a command or one here-document, and not both".into()),
                };
            }
            Instruction::Copy(it) => return self.copy(recipe, &it.options, &it.src, &it.dest),
            Instruction::Add(it) if it.src.iter().all(is_plain) => {
                return self.copy(recipe, &it.options, &it.src, &it.dest);
            }
            Instruction::Add(_) => return Err("download and unpack with `RUN`, not `ADD`".into()),
            Instruction::Workdir(it) => return Ok(recipe.workdir(&self.word(&it.arguments)?)),
            Instruction::User(it) => {
                self.names_user = true;
                return Ok(recipe.user(self.word(&it.arguments)?));
            }
            Instruction::Cmd(it) => self.command = Some(script(&it.arguments)?),
            Instruction::Entrypoint(it) => self.entrypoint = Some(script(&it.arguments)?),
            Instruction::Expose(_) | Instruction::Label(_) | Instruction::Maintainer(_) => {}
            _ => return Err("templates do not support this instruction; remove it".into()),
        }
        Ok(recipe)
    }

    fn assign(
        &mut self,
        mut recipe: Option<Recipe>,
        text: &str,
        is_argument: bool,
    ) -> Reading<Option<Recipe>> {
        let unclear =
            "a quote is not closed, or a `$` is escaped, which some providers do not support";
        let mut words = split(text).ok_or(unclear)?;
        if let [name, rest @ ..] = words.as_slice()
            && !is_argument
            && !name.contains('=')
        {
            words = vec![format!("{name}={}", rest.join(" "))];
        }
        // All of one line see the variables as they were before it.
        let mut assigned = Vec::new();
        for word in &words {
            let (name, value) = match word.split_once('=') {
                Some((name, value)) => (name, self.expand(value, true)?),
                None => (&**word, self.variables.get(word).cloned().unwrap_or_default()),
            };
            assigned.push((name.to_owned(), value));
        }
        for (name, value) in assigned {
            recipe = recipe.map(|recipe| recipe.env(&name, &value));
            self.variables.insert(name, value);
        }
        let bytes: usize =
            self.variables.iter().map(|(name, value)| name.len() + value.len()).sum();
        if bytes > MAX_BYTES || self.variables.len() > 1000 {
            return Err("there are more than 1,000 variables, or 1 MiB of them".into());
        }
        Ok(recipe)
    }

    fn copy(
        &self,
        mut recipe: Recipe,
        flags: &[Flag<'_>],
        sources: &[Source<'_>],
        destination: &UnescapedString<'_>,
    ) -> Reading<Recipe> {
        let (mut owner, mut mode) = ("root".to_owned(), None);
        for flag in flags {
            match (&*flag.name.value, &flag.value) {
                ("chown", Some(value)) => owner = self.word(value)?,
                ("chmod", Some(value)) => {
                    mode = Some(
                        u32::from_str_radix(&value.value, 8)
                            .map_err(|_| "give `--chmod` in octal")?,
                    );
                }
                _ => refuse_flags(std::slice::from_ref(flag))?,
            }
        }
        let destination = self.word(destination)? + if sources.len() > 1 { "/" } else { "" };
        for source in sources {
            let Source::Path(source) = source else {
                return Err("copying a here-document is not supported; copy a file".into());
            };
            recipe = recipe.copy_as(
                self.word(source)?.trim_start_matches('/'),
                &destination,
                &owner,
                mode,
            );
        }
        Ok(recipe)
    }

    fn word(&self, word: &UnescapedString<'_>) -> Reading<String> {
        self.expand(word.value.trim_matches('"'), false)
    }

    /// The image's own variables, such as `PATH`, are known only in the build.
    fn expand(&self, text: &str, may_defer: bool) -> Reading<String> {
        let is_name = |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        let expanded = expand(text, |name, default| {
            let known =
                self.variables.get(name).filter(|value| default.is_none() || !value.is_empty());
            let deferred = (may_defer && is_name(name)).then(|| format!("${{{name}}}"));
            known.cloned().or(default.map(Into::into)).or(deferred)
        });
        let expanded = expanded.filter(|expanded| may_defer || !expanded.contains("${"));
        expanded.ok_or_else(|| format!("`{text:.100}` has a variable that this file does not set"))
    }

    fn finish(self) -> Reading<Recipe> {
        let mut recipe = self.recipe.ok_or("has no `FROM`")?;
        recipe.start = match (self.entrypoint, self.command) {
            (Some((program, false)), Some((arguments, false))) => {
                Some(format!("{program} {arguments}"))
            }
            (Some((_, false)), Some(_)) => {
                return Err("has an `ENTRYPOINT` list; write `CMD` as a list too".into());
            }
            (first, second) => first.or(second).map(|(script, _)| script),
        }
        .filter(|script| !script.trim().is_empty());
        Ok(if self.names_user { recipe } else { recipe.user("user") })
    }
}

fn script(command: &Command<'_>) -> Reading<(String, bool)> {
    match command {
        Command::Exec(words) => {
            let joined = shlex::try_join(words.value.iter().map(|word| &*word.value));
            Ok((joined.map_err(|error| error.to_string())?, false))
        }
        Command::Shell(text) => {
            let lines = text.value.lines().enumerate();
            let lines =
                lines.filter(|(index, line)| *index == 0 || !line.trim_start().starts_with('#'));
            let joined: String =
                lines.map(|(_, line)| line.trim_end().strip_suffix('\\').unwrap_or(line)).collect();
            Ok((joined.trim().into(), true))
        }
        _ => Err("this form of command is not supported".into()),
    }
}

fn is_plain(source: &Source<'_>) -> bool {
    let Source::Path(path) = source else { return false };
    !path.value.contains([':', '$']) && !ARCHIVES.iter().any(|ending| path.value.ends_with(ending))
}

fn refuse_flags(flags: &[Flag<'_>]) -> Reading<()> {
    flags.first().map_or(Ok(()), |it| {
        Err(format!("templates do not support `--{:.32}`; remove it", it.name.value))
    })
}

fn start_of(instruction: &Instruction<'_>) -> usize {
    let keyword = match instruction {
        Instruction::Add(it) => &it.add,
        Instruction::Arg(it) => &it.arg,
        Instruction::Cmd(it) => &it.cmd,
        Instruction::Copy(it) => &it.copy,
        Instruction::Entrypoint(it) => &it.entrypoint,
        Instruction::Env(it) => &it.env,
        Instruction::From(it) => &it.from,
        Instruction::Healthcheck(it) => &it.healthcheck,
        Instruction::Onbuild(it) => &it.onbuild,
        Instruction::Run(it) => &it.run,
        Instruction::Shell(it) => &it.shell,
        Instruction::Stopsignal(it) => &it.stopsignal,
        Instruction::User(it) => &it.user,
        Instruction::Volume(it) => &it.volume,
        Instruction::Workdir(it) => &it.workdir,
        _ => return 0,
    };
    keyword.span.start
}
