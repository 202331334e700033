package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/dustin/go-humanize"
	goversion "github.com/hashicorp/go-version"
	"go.yaml.in/yaml/v4"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/version"
)

// Load reads and checks a config and the files that it names. Its error wraps Problems, with all of them.
func Load(file string) (*Project, error) {
	c := read(file)
	if c.project != nil && c.newEnough() {
		c.check()
	}
	if len(c.problems) > 0 {
		return nil, c.err()
	}
	return c.project, nil
}

// newEnough replaces every other problem when it fails: they may be keys that a newer version knows.
func (c *checker) newEnough() bool {
	wanted := c.project.Requires
	if wanted == "" {
		return true
	}
	if _, err := goversion.NewVersion(wanted); err == nil {
		wanted = ">= " + wanted
	}
	constraint, err := goversion.NewConstraint(wanted)
	if err != nil {
		c.fail("requires", "%q is not a version constraint; write it like \">= 0.1, < 1\"", wanted)
	} else if !constraint.Check(goversion.Must(goversion.NewVersion(version.Primetime))) {
		c.problems = Problems{c.problem("requires", "this config needs Primetime %s, and this is %s; install a version that fits", wanted, version.Primetime)}
		return false
	}
	return true
}

// UnmarshalJSON reads a stored config. Its keys are the ones that users write, so they keep their meaning, and
// keys added since it was stored take their defaults.
func (c *Config) UnmarshalJSON(stored []byte) error {
	type plain Config
	*c = Defaults()
	return json.Unmarshal(stored, (*plain)(c))
}

func (c *checker) err() error {
	slices.SortStableFunc(c.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(b.File, a.File), a.Line-b.Line, cmp.Compare(a.Key, b.Key))
	})
	return fault.Usage("%w", c.problems)
}

// read decodes the file. The checker has no project if the file is not YAML at all.
func read(file string) *checker {
	c := &checker{file: file, lines: map[string]int{}, failed: map[string]bool{}}
	root, problem := parse(file)
	if problem != nil {
		c.problems = Problems{*problem}
		return c
	}
	absolute, _ := filepath.Abs(file) // the file was just opened, so the working folder exists
	c.project = &Project{Config: Defaults(), File: absolute}
	c.decode(root, reflect.ValueOf(&c.project.Config).Elem(), "")
	return c
}

func parse(file string) (*yaml.Node, *Problem) {
	data, err := readLimited(file, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &Problem{File: file, Message: "no such file; run this in your app's folder, name the config with -f, or write one with `primetime init`"}
	} else if err != nil {
		return nil, &Problem{File: file, Message: err.Error()}
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &Problem{File: file, Line: 1, Message: "is empty; it needs at least name and app.web"}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxProblem(file, data, err)
		case document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, &Problem{File: file, Line: document.Line, Message: "a second YAML document starts here; remove the --- line"}
		default:
			root = document.Content[0]
		}
	}
}

func readLimited(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is over the limit of %s", filepath.Base(path), humanize.IBytes(uint64(limit)))
	}
	return data, err
}
