package sandplug

import files "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_files"

// A TextMatch is a line that holds the text that was looked for.
type TextMatch struct {
	Path string
	// Line counts from 1.
	Line int
	// Content is its first 4 KiB, without its ending. Bytes that are not UTF-8 are replaced.
	Content string
}

// FindText returns the first maxMatches lines, and at most 1,000, that hold text, in the
// files under a folder. Links are not followed, and what cannot be read is skipped.
// Binary files may be skipped too.
func (f Files) FindText(path, text string, maxMatches int) ([]TextMatch, error) {
	matches, err := withFiles(f, func(h *files.Filesystem) result[[]files.TextMatch] {
		return h.FindText(path, text, clamp(maxMatches))
	})
	return convert(matches, func(match files.TextMatch) TextMatch {
		return TextMatch{match.Path, int(match.Line), match.Content}
	}), err
}

// FindNames returns the paths under a folder whose last part fits a pattern with * and ?, sorted.
func (f Files) FindNames(path, pattern string) ([]string, error) {
	return withFiles(f, func(h *files.Filesystem) result[[]string] { return h.FindNames(path, pattern) })
}

// ReplaceText replaces every oldText in each file, which it must be allowed to read too. If one is
// denied, none is changed. Otherwise the error joins an [*io/fs.PathError] for each that failed.
func (f Files) ReplaceText(oldText, newText string, paths ...string) error {
	each, err := withFiles(f, func(h *files.Filesystem) result[[]done] {
		return h.ReplaceText(paths, oldText, newText)
	})
	if err != nil {
		return err
	}
	return joinFailures("replace", paths, each)
}
