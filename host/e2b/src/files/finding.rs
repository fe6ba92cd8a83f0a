//! Finding files. The sandbox picks the candidates, so that only those cross the network.

use sandplug_sandbox::{
    MAX_ENTRIES, Result, SandboxPath, TextMatch, check_pattern, find_in_file, name_filter,
};

use super::{E2bFiles, failures::too_many};

impl E2bFiles {
    pub(super) async fn grep(
        &self,
        folder: &SandboxPath,
        text: &str,
        max_matches: usize,
    ) -> Result<Vec<TextMatch>> {
        check_pattern(text)?;
        let arguments = ["-rlsFZ", "-e", text, folder.as_str()];
        let mut matches = Vec::new();
        for path in self.candidates(folder, "grep", &arguments).await? {
            if matches.len() >= max_matches {
                break;
            }
            find_in_file(self, &path, text, max_matches, &mut matches).await?;
        }
        Ok(matches)
    }

    pub(super) async fn glob(
        &self,
        folder: &SandboxPath,
        pattern: &str,
    ) -> Result<Vec<SandboxPath>> {
        check_pattern(pattern)?;
        // To `find`, a `?` is one byte, and brackets and backslashes are special.
        let wider = pattern.replace(['?', '[', '\\'], "*");
        let arguments = [&format!("{folder}/"), "-mindepth", "1", "-name", &wider, "-print0"];
        let mut paths = self.candidates(folder, "find", &arguments).await?;
        paths.retain(name_filter(pattern));
        if paths.len() > MAX_ENTRIES { Err(too_many(folder)) } else { Ok(paths) }
    }

    /// The sorted paths under `folder` that a program prints. What it cannot read is skipped.
    async fn candidates(
        &self,
        folder: &SandboxPath,
        program: &str,
        arguments: &[&str],
    ) -> Result<Vec<SandboxPath>> {
        // The slash follows a link to the folder, and refuses a file.
        self.change(folder, "ls", &["-d", &format!("{folder}/")]).await?;
        let output = self.run(folder, program, arguments).await?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let paths = printed.split_terminator('\0').flat_map(SandboxPath::parse);
        let mut paths: Vec<_> = paths.filter(|path| path.relative_to(folder).is_some()).collect();
        paths.sort_unstable();
        Ok(paths)
    }
}
