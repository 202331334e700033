// Package runbooks holds the built-in incident runbooks, and runs any that are written as they are.
package runbooks

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark/v2/ast"
	markdown "github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/text"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/health"
)

//go:embed [a-z]*.md
var builtIn embed.FS

// Folder holds a project's own runbooks, beside its config.
const Folder = "runbooks"

const maxBytes = 256 << 10

// Runbook is a parsed Markdown file.
type Runbook struct {
	Name   string           `json:"name"`
	Title  string           `json:"title"`
	Treats []health.Subject `json:"suggested_for,omitempty"`
	Inputs []Input          `json:"inputs,omitempty"`
	Own    bool             `json:"own"`
	Source string           `json:"-"`
	Steps  []Step           `json:"-"`
}

// Input is a variable that the operator must give, unless a symptom does.
type Input struct {
	Name    string `json:"name"`
	Meaning string `json:"meaning"`
}

// Kind is what a block of a step is for.
type Kind string

// A step is skipped unless When succeeds. Verify is tried until it does. Undo is run only on request.
const (
	When    Kind = "when"
	Check   Kind = "check"
	Confirm Kind = "confirm"
	Run     Kind = "run"
	Verify  Kind = "verify"
	Undo    Kind = "undo"
)

// Block is a script, or for Confirm a question.
type Block struct {
	Kind Kind
	Text string
}

// Step is a section, whose blocks are run in the order written.
type Step struct {
	Title, Prose string
	Blocks       []Block
}

var (
	bookName   = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)
	inputLine  = regexp.MustCompile("^`([A-Z][A-Z0-9_]*)`:\\s*(.+)$")
	treatsLine = regexp.MustCompile(`(?i)^\**suggested for:?\**:?\s*(.*)`)
	question   = regexp.MustCompile(`(?i)^\**confirm(:\**|\**:)\s*(.+)`)
	word       = regexp.MustCompile(`[\w-]+`)
)

// All returns the built-in runbooks and a project's own, which replace those of the same name. One that cannot be read
// is among the problems, and keeps no other from being used.
func All(project string) (books []*Runbook, problems map[string]error) {
	byName, problems := map[string]*Runbook{}, map[string]error{}
	own := filepath.Join(project, Folder)
	for _, files := range []fs.FS{builtIn, os.DirFS(own)} {
		entries, _ := fs.ReadDir(files, ".") // a project need have none
		for _, entry := range entries {
			name, isMarkdown := strings.CutSuffix(strings.ToLower(entry.Name()), ".md")
			if !isMarkdown || name == "readme" || strings.HasPrefix(name, ".") {
				continue
			}
			delete(byName, name)
			if book, err := read(files, entry.Name(), name); err != nil {
				problems[name] = fault.Usage("%s:%w", filepath.Join(own, entry.Name()), err)
			} else {
				book.Own, byName[name] = files != fs.FS(builtIn), book
			}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *Runbook) int { return cmp.Compare(a.Name, b.Name) }), problems
}

func read(files fs.FS, file, name string) (*Runbook, error) {
	if info, err := fs.Stat(files, file); err == nil && info.Size() > maxBytes {
		return nil, fmt.Errorf("1: is over the limit of %d KiB; split it", maxBytes>>10)
	} else if !bookName.MatchString(name) {
		return nil, errors.New("1: cannot be named on the command line; name it with letters, digits and hyphens")
	}
	source, err := fs.ReadFile(files, file)
	if err != nil {
		return nil, fmt.Errorf("1: %w", err)
	}
	return Parse(name, source)
}

type parser struct {
	*Runbook
	source   []byte
	inInputs bool
}

// Parse's errors start with a line number.
func Parse(name string, source []byte) (*Runbook, error) {
	source, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), source) // bad bytes become U+FFFD
	source = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(source)))
	p := parser{Runbook: &Runbook{Name: name, Title: name, Source: string(source)}, source: source}
	err := ast.Walk(markdown.New().Parse(source), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		block, isBlock := node.(ast.BlockNode)
		if !entering || !isBlock {
			return ast.WalkContinue, nil
		}
		if err := p.take(block); err != nil {
			return ast.WalkStop, fmt.Errorf("%d: %w", 1+bytes.Count(source[:min(max(0, node.Pos()), len(source))], []byte("\n")), err)
		}
		return ast.WalkContinue, nil
	})
	p.Steps = slices.DeleteFunc(p.Steps, func(step Step) bool { return len(step.Blocks) == 0 })
	if err == nil && len(p.Steps) == 0 {
		err = errors.New("1: has nothing to run; give it a ## heading with a block that starts ```sh run")
	}
	return p.Runbook, err
}

func (p *parser) take(node ast.BlockNode) error {
	line := strings.Join(strings.Fields(text.NewLinesFromSegments(node.Source()).Str(p.source)), " ")
	switch node := node.(type) {
	case *ast.Heading:
		if node.Level == 1 {
			p.Title = line
		} else if p.inInputs = strings.EqualFold(line, "inputs"); !p.inInputs {
			p.Steps = append(p.Steps, Step{Title: line})
		}
	case *ast.CodeBlock:
		kinds := []Kind{When, Check, Run, Verify, Undo}
		switch words := strings.Fields(strings.ToLower(node.Info.Str(p.source))); {
		case len(words) > 0 && slices.Contains(kinds, Kind(words[0])): // or a guard would be passed over
			return fmt.Errorf("would only be read, and never run; start it with ```sh %s", words[0])
		case len(words) < 2 || !slices.Contains([]string{"sh", "shell", "bash"}, words[0]): // only to be read
		case len(words) > 2 || !slices.Contains(kinds, Kind(words[1])):
			return fmt.Errorf("%q is not a kind of block; use when, check, run, verify or undo", strings.Join(words[1:], " "))
		default:
			return p.add(Kind(words[1]), strings.TrimSpace(node.Value.Str(p.source)))
		}
	case *ast.Paragraph:
		return p.paragraph(line, node.Parent().Kind() == ast.KindListItem)
	}
	return nil
}

func (p *parser) paragraph(line string, listed bool) error {
	switch asked, treats, input := question.FindStringSubmatch(line), treatsLine.FindStringSubmatch(line), inputLine.FindStringSubmatch(line); {
	case asked != nil:
		return p.add(Confirm, asked[2])
	case treats != nil:
		for _, name := range word.FindAllString(strings.ToLower(treats[1]), -1) {
			if !slices.Contains(health.Subjects(), health.Subject(name)) {
				return fmt.Errorf("%q is not a symptom; choose from %v", name, health.Subjects())
			}
			p.Treats = append(p.Treats, health.Subject(name))
		}
	case p.inInputs && listed && input == nil:
		return errors.New("is not an input; write it like: - `NODE`: the node that is down")
	case p.inInputs && listed:
		p.Inputs = append(p.Inputs, Input{input[1], input[2]})
	case !p.inInputs && len(p.Steps) > 0:
		step := &p.Steps[len(p.Steps)-1]
		step.Prose = strings.TrimSpace(step.Prose + "\n" + line)
	}
	return nil
}

func (p *parser) add(kind Kind, text string) error {
	if len(p.Steps) == 0 || p.inInputs {
		return errors.New("is not part of a step; put a ## heading before it")
	} else if strings.ContainsAny(text, "\x00\uFFFD") {
		return errors.New("holds bytes that are not UTF-8 text; save the file as UTF-8")
	}
	step := &p.Steps[len(p.Steps)-1]
	step.Blocks = append(step.Blocks, Block{kind, text})
	return nil
}
