package release

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const ownIgnoreFile = ".primetimeignore"

// packedDumps are left out of the top of the source, where people keep the database that they import or export.
var packedDumps = []string{"/*.sql.gz", "/*.sql.zst", "/*.sql.xz", "/*.sql.bz2", "/*.sql.zip"}

// rule is a line of an ignore file.
type rule struct {
	folder, glob string // the folder ends in a slash, unless it is the top
	// anywhere means that the glob is for a name at any depth.
	anywhere, onlyFolders, negated bool
}

// globEscapes is for braces, which are plain text to git.
var globEscapes = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, "{", `\{`, `\}`, `\}`, "}", `\}`)

func parseRule(folder, line string) (r rule) {
	if trimmed := strings.TrimRight(line, " "); strings.HasSuffix(trimmed, `\`) && trimmed != line {
		line = trimmed + " "
	} else {
		line = trimmed
	}
	line, r.negated = strings.CutPrefix(line, "!")
	line, r.onlyFolders = strings.CutSuffix(line, "/")
	if r.folder, r.anywhere = folder, !strings.Contains(line, "/"); strings.HasSuffix(line, "/**") {
		line += "/*" // it does not match the folder itself
	}
	r.glob = globEscapes.Replace(strings.TrimPrefix(line, "/"))
	return r
}

// lastMatch looks at the entry alone. What lies in an ignored folder is never asked about.
func lastMatch(rules []rule, name string, isDir bool) (ignored, matched bool) {
	for _, r := range slices.Backward(rules) {
		subject := name[len(r.folder):]
		if r.anywhere {
			subject = path.Base(name)
		}
		if (isDir || !r.onlyFolders) && doublestar.MatchUnvalidated(r.glob, subject) {
			return !r.negated, true
		}
	}
	return false, false
}

// folderRules hold for a folder's entries.
type folderRules struct {
	git, own []rule
	// broughtBack means that a .primetimeignore has asked for a folder that git ignores, this or one above, so git's rules do not count.
	broughtBack bool
}

// ignoreRules applies .gitignore files as git does, from the top of the repository down. Every .primetimeignore
// overrules them.
type ignoreRules struct {
	top, source string // the repository, or the source if it is in none; and the path from there to the source
	folders     map[string]folderRules
}

func newIgnoreRules(dir string) *ignoreRules {
	for top := dir; top != filepath.Dir(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err != nil {
			continue
		}
		rules := &ignoreRules{top: top, source: path.Clean("." + dir[len(top):]), folders: map[string]folderRules{}}
		// A source that the repository ignores as a whole, such as a build's output, is not under its rules.
		ignored := false
		for folder := rules.source; folder != "."; folder = path.Dir(folder) {
			ignored = ignored || rules.ignores(folder, true)
		}
		if ignored {
			break
		}
		return rules
	}
	return &ignoreRules{top: dir, source: ".", folders: map[string]folderRules{}}
}

// ignore takes a path in the source.
func (r *ignoreRules) ignore(name string, isDir bool) bool {
	return r.ignores(path.Join(r.source, name), isDir)
}

func (r *ignoreRules) ignores(name string, isDir bool) bool {
	rules := r.inForce(path.Dir(name))
	if ignored, matched := lastMatch(rules.own, name, isDir); matched || rules.broughtBack {
		return ignored
	}
	ignored, _ := lastMatch(rules.git, name, isDir)
	return ignored
}

func (r *ignoreRules) inForce(dir string) folderRules {
	rules, known := r.folders[dir]
	if known {
		return rules
	}
	folder, asked := "", false
	if dir != "." {
		rules, folder = r.inForce(path.Dir(dir)), dir+"/"
		ignored, matched := lastMatch(rules.own, dir, true)
		asked = matched && !ignored
	}
	whole, _ := lastMatch(rules.git, dir, true)
	rules.git = slices.Concat(rules.git, r.read(folder, ".git/info/exclude"), r.read(folder, ".gitignore"))
	contents, _ := lastMatch(rules.git, folder+"\x00", false) // only a rule for everything fits that name
	rules.broughtBack = rules.broughtBack || asked && (whole || contents)
	if dir == r.source {
		for _, line := range packedDumps {
			rules.own = slices.Insert(slices.Clip(rules.own), 0, parseRule(folder, line))
		}
	}
	rules.own = slices.Concat(rules.own, r.read(folder, ownIgnoreFile))
	r.folders[dir] = rules
	return rules
}

func (r *ignoreRules) read(folder, file string) (rules []rule) {
	text, _ := os.ReadFile(filepath.Join(r.top, folder, file)) // most folders have none
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\uFEFF")) {
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
			rules = append(rules, parseRule(folder, line))
			// Its contents cannot be shipped without the folder.
			if parent, all := strings.CutSuffix(line, "/**"); all && file == ownIgnoreFile && line[0] == '!' {
				rules = append(rules, parseRule(folder, "!/"+strings.TrimPrefix(parent[1:], "/")+"/"))
			}
		}
	}
	return rules
}
