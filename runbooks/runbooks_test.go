package runbooks

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestBuiltInsParseHoweverTheyAreSaved(t *testing.T) {
	books, problems := All(t.TempDir())
	if len(books) != 10 || len(problems) > 0 {
		t.Fatalf("%d runbooks, and %v", len(books), problems)
	}
	for _, book := range books {
		if saved, err := Parse(book.Name, []byte("\uFEFF"+strings.ReplaceAll(book.Source, "\n", "\r\n"))); err != nil || !reflect.DeepEqual(saved, book) || len(book.Treats) == 0 {
			t.Errorf("%s differs with CRLF and a BOM, or is never suggested: %v", book.Name, err)
		}
		for _, step := range book.Steps {
			for _, block := range step.Blocks {
				if output, err := exec.Command("sh", "-nc", block.Text).CombinedOutput(); err != nil && block.Kind != Confirm {
					t.Errorf("%s, %s: %s", book.Name, step.Title, output)
				}
			}
		}
	}
}

func TestProblemsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"# A\n\nJust words.":                     "1: has nothing to run",
		"# A\n\n```sh run\ntrue\n```":            "3: is not part of a step",
		"# A\n## B\n```sh rum\ntrue\n```":        `3: "rum" is not a kind`,
		"## B\n```check\nfalse\n```":             "2: would only be read",
		"# A\n\nSuggested for: `dsk`":            `3: "dsk" is not a symptom`,
		"## Inputs\n\n- node":                    "3: is not an input",
		"## B\n\n\n```sh run\nrm caf\xe9\n```\n": "4: holds bytes that are not UTF-8",
	} {
		if _, err := Parse("a", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestNoEditBreaksTheParserOrInventsACommand(t *testing.T) {
	books, _ := All(t.TempDir())
	random := rand.New(rand.NewPCG(9, 9))
	for range 3000 {
		source := []byte(books[random.IntN(len(books))].Source)
		for range 1 + random.IntN(8) {
			at := random.IntN(len(source))
			source = slices.Replace(source, at, min(len(source), at+random.IntN(12)), []byte([]string{"`", "```", "\n", "\n## ", "> ", "- ", "\x00", "\xff", "\t", "<!--"}[random.IntN(10)])...)
		}
		book, err := Parse("a", source)
		if err != nil {
			if err.Error()[0] < '1' || err.Error()[0] > '9' {
				t.Fatalf("%v has no line", err)
			}
			continue
		}
		for _, step := range book.Steps {
			for _, block := range step.Blocks {
				for word := range strings.FieldsSeq(block.Text) {
					if !strings.Contains(book.Source, word) {
						t.Fatalf("%q is not in %q", word, source)
					}
				}
			}
		}
	}
}

func TestARunGoesOnWhereItStoppedAndIsUndoneBackwards(t *testing.T) {
	var source strings.Builder
	for _, step := range []string{"a", "b", "c"} {
		fmt.Fprintf(&source, "## %s\n```sh when\nwhen-%[1]s\n```\n```sh run\nrun-%[1]s\n```\n```sh undo\nundo-%[1]s\n```\n```sh\nonly to be read\n```\n", step)
	}
	book, _ := Parse("x", []byte(source.String()))
	var ran []string
	failing := []string{"run-b", "when-c"}
	r := Runner{Runbook: book, Say: func(string) {}, Record: func(Progress, Entry) {}, Shell: func(_ context.Context, script string, _ map[string]string, _ bool) error {
		if ran = append(ran, script); slices.Contains(failing, script) {
			return errors.New("no")
		}
		return nil
	}}
	r.Describe()
	stopped := r.Run(t.Context())
	failing[0] = "when-b" // half of its work has made it look done
	finished := r.Run(t.Context())
	_, undone := r.Undo(t.Context())
	if got := strings.Join(ran, " "); got != "when-a run-a when-b run-b run-b when-c undo-b undo-a" || stopped == nil || errors.Join(finished, undone) != nil {
		t.Errorf("ran %s: %v, %v, %v", got, stopped, finished, undone)
	}
}
