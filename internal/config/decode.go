package config

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	maxValues   = 100_000 // bounds what aliases can expand to
	maxProblems = 100
)

// checker fills a Project from YAML. Unlike the library's decoder it carries on after a mistake, and it
// remembers each key's line for the checks that follow.
type checker struct {
	file     string
	project  *Project
	lines    map[string]int
	failed   map[string]bool
	problems Problems
	values   int
	groups   []string // the names given to groups of nodes so far
}

func (c *checker) problem(key, format string, args ...any) Problem {
	line := 1
	for known := key; known != ""; known = known[:max(0, strings.LastIndexAny(known, ".["))] {
		if found, ok := c.lines[known]; ok {
			line = found
			break
		}
	}
	return Problem{File: c.file, Line: line, Key: key, Message: fmt.Sprintf(format, args...)}
}

// fail records a key's first problem only: later ones mostly follow from it.
func (c *checker) fail(key, format string, args ...any) {
	if !c.failed[key] && len(c.problems) < maxProblems {
		c.failed[key] = true
		c.problems = append(c.problems, c.problem(key, format, args...))
	}
}

func (c *checker) decode(node *yaml.Node, target reflect.Value, key string) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if c.values++; c.values > maxValues {
		c.fail("", "holds more than %d values once its aliases are expanded; remove some", maxValues)
		return
	}
	if node.Tag == "!!null" {
		return
	}
	if node.Kind == yaml.ScalarNode && strings.HasPrefix(node.Tag, "!") && !strings.HasPrefix(node.Tag, "!!") {
		c.fail(key, "YAML reads a leading ! as a tag; put the value in quotes")
		return
	}
	text, isText := target.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := target.Kind(); {
	case isText:
		if c.expect(node, yaml.ScalarNode, key) {
			if err := text.UnmarshalText([]byte(node.Value)); err != nil {
				c.fail(key, "%v", err)
			}
		}
	case kind == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		c.decode(node, target.Elem(), key)
	case kind == reflect.Struct || kind == reflect.Map:
		if c.expect(node, yaml.MappingNode, key) {
			c.decodeMapping(node, target, key)
		}
	case kind == reflect.Slice:
		if c.expect(node, yaml.SequenceNode, key) {
			target.Set(reflect.MakeSlice(target.Type(), len(node.Content), len(node.Content)))
			for i, item := range node.Content {
				c.lines[indexed(key, i)] = item.Line
				c.decode(item, target.Index(i), indexed(key, i))
			}
		}
	case c.expect(node, yaml.ScalarNode, key):
		c.decodeScalar(node, target, key)
	}
}

func indexed(key string, i int) string { return fmt.Sprintf("%s[%d]", key, i) }

func (c *checker) expect(node *yaml.Node, kind yaml.Kind, key string) bool {
	if node.Kind != kind {
		c.fail(key, "%s", map[yaml.Kind]string{
			yaml.ScalarNode:   "expected a single value; put it in quotes if it holds a colon or brackets",
			yaml.SequenceNode: "expected a list; write it as [one, two]",
			yaml.MappingNode:  "expected keys and values; write them as {key: value} or on indented lines",
		}[kind])
	}
	return node.Kind == kind
}

func (c *checker) decodeScalar(node *yaml.Node, target reflect.Value, key string) {
	switch target.Kind() {
	case reflect.Int:
		// Atoi, because YAML would read 010 as eight and round 2.5 down.
		number, err := strconv.Atoi(node.Value)
		if err != nil {
			c.fail(key, "%q is not a whole number; write digits only", node.Value)
			return
		}
		target.SetInt(int64(number))
	case reflect.Bool:
		if node.Decode(target.Addr().Interface()) != nil {
			c.fail(key, "%q is not a yes or no; write true or false", node.Value)
		}
	default:
		if strings.ContainsRune(node.Value, 0) {
			c.fail(key, "holds a NUL character, which no command or variable can carry; remove it")
		}
		target.SetString(node.Value)
	}
}

func (c *checker) decodeMapping(node *yaml.Node, target reflect.Value, parent string) {
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Tag != "!!merge" {
			continue
		}
		merged := []*yaml.Node{pair[1]}
		if pair[1].Kind == yaml.SequenceNode {
			merged = pair[1].Content
		}
		for _, source := range slices.Backward(merged) {
			c.decode(source, target, parent)
		}
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		name := pair[0].Value
		if pair[0].Tag == "!!merge" {
			continue
		}
		key := strings.TrimPrefix(parent+"."+name, ".")
		c.lines[key] = pair[0].Line
		if first, repeated := seen[name]; repeated {
			c.fail(key, "already set on line %d; keep one", first)
			continue
		}
		seen[name] = pair[0].Line
		if target.Kind() == reflect.Map {
			if target.IsNil() {
				target.Set(reflect.MakeMap(target.Type()))
			}
			value := reflect.New(target.Type().Elem()).Elem()
			c.decode(pair[1], value, key)
			target.SetMapIndex(reflect.ValueOf(name), value)
		} else if field := slices.Index(keysOf(target.Type()), name); field >= 0 {
			c.decode(pair[1], target.Field(field), key)
		} else {
			c.unknownKey(target.Type(), parent, name, key)
		}
	}
}

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return key
}

func keysOf(section reflect.Type) []string {
	var keys []string
	for field := range section.Fields() {
		keys = append(keys, keyOf(field))
	}
	return keys
}

func (c *checker) unknownKey(section reflect.Type, parent, name, key string) {
	if homes := homesOf(reflect.TypeFor[Config](), "", name); len(homes) == 1 {
		c.fail(key, "unknown key here; did you mean %s? Check the indentation", homes[0])
	} else if near := nearest(name, keysOf(section)); near != "" {
		c.fail(key, "unknown key; did you mean %q?", near)
		c.failed[strings.TrimPrefix(parent+"."+near, ".")] = true // so that it is not also reported missing
	} else {
		c.fail(key, "unknown key; remove it or choose from: %s", strings.Join(keysOf(section), ", "))
	}
}

// homesOf lists the places where a key of this name is valid.
func homesOf(section reflect.Type, prefix, name string) (homes []string) {
	for field := range section.Fields() {
		key := keyOf(field)
		if key == name {
			homes = append(homes, prefix+key)
		}
		if field.Type.Kind() == reflect.Struct {
			homes = append(homes, homesOf(field.Type, prefix+key+".", name)...)
		}
	}
	return homes
}
