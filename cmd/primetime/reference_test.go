package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"

	"github.com/primetime-cli/primetime/internal/config"
)

var update = flag.Bool("update", false, "rewrite the generated pages")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expectPage(t *testing.T, name, title, body string) {
	path, want := "../../docs/"+name, "# "+title+"\n\n<!-- Generated from the code by: go test ./cmd/primetime -update -->\n"+body
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Errorf("docs/%s is not what the code says; run: go test ./cmd/primetime -update", name)
	}
}

func newRoot() *cobra.Command { return (&cli{out: io.Discard}).root() }

func verbs(command *cobra.Command) (all []*cobra.Command) {
	for _, child := range command.Commands() {
		if child.HasSubCommands() {
			all = append(all, verbs(child)...)
		} else if !child.Hidden {
			all = append(all, child)
		}
	}
	return all
}

func TestCommandReference(t *testing.T) {
	var page strings.Builder
	group := ""
	for _, verb := range verbs(newRoot()) {
		if now := cmp.Or(verb.GroupID, verb.Parent().GroupID, "Others"); now != group {
			group = now
			fmt.Fprintf(&page, "\n## %s\n", group)
		}
		details := strings.Trim(verb.Flags().FlagUsages()+"\n"+verb.Example, "\n")
		if verb.Example == "" && (details != "" || strings.Contains(verb.Use, " ")) {
			t.Errorf("%s takes something, and has no example", verb.CommandPath())
		}
		about := strings.ReplaceAll(cmp.Or(verb.Long, verb.Short+"."), "\n#", " #")
		fmt.Fprintf(&page, "\n**`%s`**: %s\n", strings.TrimPrefix(verb.Parent().CommandPath()+" "+verb.Use, "primetime "), about)
		if details != "" {
			fmt.Fprintf(&page, "\n```\n%s\n```\n", details)
		}
	}
	expectPage(t, "reference.md", "Every command", page.String())
}

func TestKeyReference(t *testing.T) {
	var top, sections strings.Builder
	var list func(page *strings.Builder, key string, schema *jsonschema.Schema)
	row := func(page *strings.Builder, key string, schema *jsonschema.Schema) {
		if schema.Description == "" {
			t.Errorf("%s has no description", key)
		}
		meaning, standard := strings.NewReplacer("*", `\*`, "$", `\$`).Replace(schema.Description), ""
		if schema.Enum != nil {
			meaning += ". One of: " + strings.Join(strings.Fields(strings.Trim(fmt.Sprint(schema.Enum), "[]")), ", ")
		}
		if schema.Default != nil {
			standard = "`" + strings.Trim(string(schema.Default), `"`) + "`"
		}
		if schema.Items != nil {
			key += "[]"
		}
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", key, standard, meaning)
		list(page, key+".", schema)
	}
	list = func(page *strings.Builder, prefix string, schema *jsonschema.Schema) {
		schema = cmp.Or(schema.Items, schema)
		for _, key := range schema.PropertyOrder {
			row(page, prefix+key, schema.Properties[key])
		}
	}
	const head = "\n| Key | Default | Meaning |\n|---|---|---|\n"
	root := must(config.Schema())
	for _, key := range root.PropertyOrder {
		if section := root.Properties[key]; cmp.Or(section.Items, section).Properties == nil {
			row(&top, key, section)
		} else {
			fmt.Fprintf(&sections, "\n## %s\n\n%s.%s\n%s", key, section.Description, either(section.Items != nil, " It is a list.", ""), head)
			list(&sections, "", section)
		}
	}
	expectPage(t, "keys.md", "Every key", "\n`[]` marks a list. [Config](config.md) explains the file.\n"+head+top.String()+sections.String())
}

func TestTheExamplesFitTheSchemaAndSlipsDoNot(t *testing.T) {
	schema := must(must(config.Schema()).Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true}))
	fits := map[string]bool{"name: My Shop\napp: {web: x}": false, "name: a\napp: {web: x}\nwaiting_room: {rate: 600/m}": true}
	for _, slip := range []string{
		"wbe: {}", "web: {nodes: many}", "web: {nodes: 0}", "cache: {ttl: soon}", "cache: {ttl: 30}", "waiting_room: {rate: 600}", "provider: {kind: azure}", "cron: [{shedule: x}]",
	} {
		fits["name: a\napp: {web: x}\n"+slip] = false
	}
	for _, file := range must(filepath.Glob("../../examples/*/primetime.yaml")) {
		fits[string(must(os.ReadFile(file)))] = true
	}
	for text, want := range fits {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		if err := schema.Validate(value); (err == nil) != want {
			t.Errorf("%.60q: %v", text, err)
		}
	}
}

// TestEveryCommandInTheManualIsAccepted reads the lines of code blocks, which include every help text's examples.
func TestEveryCommandInTheManualIsAccepted(t *testing.T) {
	line, word := regexp.MustCompile(`(?m)^ *(?:[^\n`+"`"+`]*\| )?primetime ([^#<>|;\n]*)`), regexp.MustCompile(`'[^']*'?|"[^"]*"|\S+`)
	found := 0
	for _, page := range append(must(filepath.Glob("../../docs/*.md")), "../../README.md") {
		for _, match := range line.FindAllStringSubmatch(string(must(os.ReadFile(page))), -1) {
			root := newRoot()
			root.InitDefaultCompletionCmd()
			args := word.FindAllString(match[1], -1)
			for i := range args {
				args[i] = strings.Trim(args[i], `'"`)
			}
			command, args, err := root.Find(args)
			if found++; err == nil {
				err = cmp.Or(command.ParseFlags(args), command.ValidateArgs(command.Flags().Args()))
			}
			if err != nil {
				t.Errorf("%s: primetime %s: %v", page, match[1], err)
			}
		}
	}
	if found < 100 {
		t.Errorf("only %d commands were found", found)
	}
}
