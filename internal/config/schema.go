package config

import (
	"encoding"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/primetime-cli/primetime/internal/room"
)

// Schema describes the config's shape to editors. Load checks much more.
func Schema() (*jsonschema.Schema, error) {
	schema, err := jsonschema.For[Config](nil)
	if err != nil {
		return nil, err
	}
	asWritten(schema, reflect.ValueOf(Defaults()))
	schema.Schema, schema.Title, schema.Required = "http://json-schema.org/draft-07/schema#", "primetime.yaml", []string{"name", "app"}
	schema.Properties["name"].Pattern = fleetName.String()
	for key, most := range map[string]float64{"web": MaxWebNodes, "balancer": MaxBalancerNodes, "database": MaxDatabaseNodes} {
		nodes := schema.Properties[key].Properties["nodes"]
		nodes.Minimum, nodes.Maximum = new(1.0), &most
	}
	return schema, nil
}

// asWritten turns the schema of a stored value into that of its YAML, where any key may be left out.
func asWritten(schema *jsonschema.Schema, standard reflect.Value) {
	kind, value := standard.Type(), standard.Interface()
	_, isText := reflect.New(kind).Interface().(encoding.TextUnmarshaler)
	switch {
	case isText || kind.Kind() == reflect.String: // YAML's numbers and booleans are taken as their text
		*schema = jsonschema.Schema{Description: schema.Description, Types: []string{"string", "number", "boolean", "null"}}
	case kind.Kind() == reflect.Pointer:
		asWritten(schema, reflect.Zero(kind.Elem()))
	case kind.Kind() == reflect.Slice:
		asWritten(schema.Items, reflect.Zero(kind.Elem()))
	case kind.Kind() == reflect.Map:
		asWritten(schema.AdditionalProperties, reflect.Zero(kind.Elem()))
	case kind.Kind() == reflect.Struct:
		schema.Required = nil
		for field, inner := range standard.Fields() {
			asWritten(schema.Properties[keyOf(field)], inner)
		}
		return
	}
	textual := []string{"string", "null"}
	switch typed := value.(type) {
	case ProviderKind:
		schema.Enum = enum(typed.choices())
	case MailProvider:
		schema.Enum = enum(typed.choices())
	case Runtime:
		schema.Enum = enum(typed.choices())
	case Bytes:
		value = humanize.IBytes(uint64(typed))
	case room.Rate:
		schema.Types, schema.Pattern = textual, `^[0-9 ]+/ *[smhSMH] *$`
	case Forward:
		schema.Types = textual
	case Duration:
		schema.Types = textual
		schema.Pattern, value = `^([0-9.]+(ns|us|µs|ms|s|m|h))+$`, strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(typed.D().String())
	}
	if !standard.IsZero() {
		schema.Default, _ = json.Marshal(value) // it is part of what is stored
	}
}

func enum[T ~string](choices []T) (values []any) {
	for _, choice := range choices {
		values = append(values, string(choice))
	}
	return values
}
