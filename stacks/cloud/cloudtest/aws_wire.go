package cloudtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/primetime-cli/primetime/internal/spectest"
)

// model is a botocore service model. A nil one allows everything.
type model struct {
	Operations map[string]struct{ Input, Output reference }
	Shapes     map[string]struct {
		Type           string
		Members        map[string]reference
		Member         reference
		Required, Enum []string
	}
}

type reference struct{ Shape, LocationName, QueryName string }

func loadModel(t *testing.T, service string) (m *model) {
	if path := spectest.Path("aws-" + service + ".service.json"); path != "" {
		text, err := os.ReadFile(path)
		if err = cmp.Or(err, json.Unmarshal(text, &m)); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

// The three ways that a member is named on the wire.
func queryName(name string, r reference) string {
	name = cmp.Or(r.QueryName, r.LocationName, name)
	return strings.ToUpper(name[:1]) + name[1:]
}
func xmlName(name string, r reference) string  { return cmp.Or(r.LocationName, name) }
func jsonName(name string, _ reference) string { return name }

// faults lists where a value departs from a shape.
func (m *model) faults(path, shapeName string, value any, wireName func(string, reference) string) (found []string) {
	shape := m.Shapes[shapeName]
	fields, isObject := value.(object)
	switch text := fmt.Sprint(value); shape.Type {
	case "structure":
		known := 0
		for name, member := range shape.Members {
			if field, given := fields[wireName(name, member)]; given {
				known, found = known+1, append(found, m.faults(path+"."+name, member.Shape, field, wireName)...)
			} else if slices.Contains(shape.Required, name) {
				found = append(found, path+" lacks "+name)
			}
		}
		if !isObject || known != len(fields) {
			found = append(found, fmt.Sprintf("%s has an unknown member: %.300s", path, text))
		}
	case "list":
		for _, item := range itemsOf(value) {
			found = append(found, m.faults(path+"[]", shape.Member.Shape, item, wireName)...)
		}
	case "integer", "long", "double":
		if _, err := strconv.ParseFloat(text, 64); err != nil {
			found = append(found, path+" is no number")
		}
	case "boolean":
		if text != "true" && text != "false" {
			found = append(found, path+" is no boolean")
		}
	default:
		if isObject || shape.Type == "" || shape.Enum != nil && !slices.Contains(shape.Enum, text) {
			found = append(found, fmt.Sprintf("%s cannot be %.100s", path, text))
		}
	}
	return found
}

// itemsOf takes a list in any of the forms here. A query's is an object with numbers for keys.
func itemsOf(value any) (items []any) {
	switch list := value.(type) {
	case []any:
		return list
	case []object:
		for _, item := range list {
			items = append(items, item)
		}
	case []string:
		for _, item := range list {
			items = append(items, item)
		}
	case object:
		for i := 1; list[strconv.Itoa(i)] != nil; i++ {
			items = append(items, list[strconv.Itoa(i)])
		}
	}
	return items
}

// query is a request's parameters, or the part below some prefix.
type query object

func parseQuery(form url.Values) query {
	root := object{}
	for name := range form {
		at, steps := root, strings.Split(name, ".")
		for _, step := range steps[:len(steps)-1] {
			if at[step] == nil {
				at[step] = object{}
			}
			at = at[step].(object)
		}
		at[steps[len(steps)-1]] = form.Get(name)
	}
	delete(root, "Action")
	delete(root, "Version")
	return root
}

func (q query) text(name string) string {
	text, _ := q[name].(string)
	return text
}

func (q query) texts(name string) (texts []string) {
	for _, item := range itemsOf(q[name]) {
		texts = append(texts, item.(string))
	}
	return texts
}

func (q query) each(name string) (parts []query) {
	for _, item := range itemsOf(q[name]) {
		parts = append(parts, item.(object))
	}
	return parts
}

func writeXML(w io.Writer, name string, value any) {
	fmt.Fprintf(w, "<%s>", name)
	switch value := value.(type) {
	case object:
		for field, inner := range value {
			writeXML(w, field, inner)
		}
	case []object, []string:
		for _, item := range itemsOf(value) {
			writeXML(w, "item", item)
		}
	default:
		fmt.Fprint(w, html.EscapeString(fmt.Sprint(value)))
	}
	fmt.Fprintf(w, "</%s>", name)
}
