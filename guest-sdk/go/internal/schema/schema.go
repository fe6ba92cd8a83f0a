// Package schema describes, as JSON Schema, what encoding/json makes of a type.
package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Schema is a JSON Schema of the 2020-12 draft.
type Schema = map[string]any

// Input describes what decodes into t, which must be a struct or a map.
func Input(t reflect.Type) (Schema, error) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	schema, err := derive(t, false)
	if err == nil && schema["type"] != "object" {
		err = fmt.Errorf("%v is not a JSON object; use a struct with a field for each argument", t)
	}
	return schema, err
}

// Output describes what t encodes to.
func Output(t reflect.Type) (Schema, error) { return derive(t, true) }

type deriver struct {
	output    bool
	enclosing []reflect.Type
	recursive []reflect.Type // a type's position names it in $defs
	err       error
}

func derive(t reflect.Type, output bool) (Schema, error) {
	d := deriver{output: output}
	schema := d.describe(t)
	definitions := Schema{}
	for i := 0; i < len(d.recursive); i++ {
		definitions[definition(i)] = d.describe(d.recursive[i])
	}
	if len(definitions) > 0 {
		schema["$defs"] = definitions
	}
	return schema, d.err
}

func definition(index int) string { return "Type" + strconv.Itoa(index+1) }

// describe writes types out in place, which models read best, unless they contain themselves.
func (d *deriver) describe(t reflect.Type) Schema {
	if t.Name() != "" && slices.Contains(d.enclosing, t) {
		if !slices.Contains(d.recursive, t) {
			d.recursive = append(d.recursive, t)
		}
		return Schema{"$ref": "#/$defs/" + definition(slices.Index(d.recursive, t))}
	}
	d.enclosing = append(d.enclosing, t)
	defer func() { d.enclosing = d.enclosing[:len(d.enclosing)-1] }()

	switch {
	case t == reflect.TypeFor[time.Time]():
		return Schema{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[json.Number]():
		return Schema{"type": "number"}
	case converts[json.Unmarshaler, json.Marshaler](d, t):
		return Schema{}
	case d.isText(t):
		return Schema{"type": "string"}
	}
	schema := d.byKind(t)
	if d.output && (t.Kind() == reflect.Slice || t.Kind() == reflect.Map) {
		return orNull(schema) // what a nil one encodes to
	}
	return schema
}

// converts reports whether t has its own method for the direction at hand.
func converts[In, Out any](d *deriver, t reflect.Type) bool {
	if d.output {
		return reflect.PointerTo(t).Implements(reflect.TypeFor[Out]())
	}
	return reflect.PointerTo(t).Implements(reflect.TypeFor[In]())
}

func (d *deriver) isText(t reflect.Type) bool {
	return converts[encoding.TextUnmarshaler, encoding.TextMarshaler](d, t)
}

func (d *deriver) byKind(t reflect.Type) Schema {
	switch zero := reflect.Zero(t); {
	case zero.CanInt() && t.Bits() < 64:
		limit := int64(1) << (t.Bits() - 1)
		return Schema{"type": "integer", "minimum": -limit, "maximum": limit - 1}
	case zero.CanInt():
		return Schema{"type": "integer"}
	case zero.CanUint() && t.Bits() < 64:
		return Schema{"type": "integer", "minimum": 0, "maximum": uint64(math.MaxUint64) >> (64 - t.Bits())}
	case zero.CanUint():
		return Schema{"type": "integer", "minimum": 0}
	case zero.CanFloat():
		return Schema{"type": "number"}
	}
	switch t.Kind() {
	case reflect.Bool:
		return Schema{"type": "boolean"}
	case reflect.String:
		return Schema{"type": "string"}
	case reflect.Pointer:
		return orNull(d.describe(t.Elem()))
	case reflect.Struct:
		return d.object(t)
	case reflect.Array:
		return Schema{"type": "array", "items": d.describe(t.Elem()), "minItems": t.Len(), "maxItems": t.Len()}
	case reflect.Slice:
		items := d.describe(t.Elem())
		if t.Elem().Kind() == reflect.Uint8 && items["type"] == "integer" {
			return Schema{"type": "string", "contentEncoding": "base64"}
		}
		return Schema{"type": "array", "items": items}
	case reflect.Map:
		if key := reflect.Zero(t.Key()); key.Kind() == reflect.String || key.CanInt() || key.CanUint() || d.isText(t.Key()) {
			return Schema{"type": "object", "additionalProperties": d.describe(t.Elem())}
		}
	case reflect.Interface:
		if d.output || t.NumMethod() == 0 {
			return Schema{}
		}
	}
	d.err = fmt.Errorf("%v has no JSON form; change it, or tag its field `json:\"-\"`", t)
	return Schema{}
}

func (d *deriver) object(t reflect.Type) Schema {
	properties, required := Schema{}, []string{}
	for _, field := range fieldsOf(t) {
		properties[field.name] = d.property(field)
		optional := field.has("omitempty") || field.has("omitzero") || field.behindPointer
		if !optional && (d.output || field.Type.Kind() != reflect.Pointer) {
			required = append(required, field.name)
		}
	}
	return Schema{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func (d *deriver) property(f field) Schema {
	t, nullable := f.Type, f.Type.Kind() == reflect.Pointer
	if nullable {
		t = t.Elem()
	}
	schema := d.describe(t)
	if kind := schema["type"]; f.has("string") && (kind == "integer" || kind == "number" || kind == "boolean") {
		schema = Schema{"type": "string"}
	}
	if choices, ok := f.Tag.Lookup("enum"); ok {
		if schema["type"] != "string" {
			d.err = fmt.Errorf("field %s has an enum tag, which is only for strings", f.Name)
		}
		schema["enum"] = strings.Split(choices, ",")
	}
	if nullable {
		schema = orNull(schema)
	}
	if description, ok := f.Tag.Lookup("description"); ok {
		schema["description"] = description
	}
	return schema
}

func orNull(schema Schema) Schema {
	if schema["$ref"] != nil || schema["enum"] != nil {
		return Schema{"anyOf": []Schema{schema, {"type": "null"}}}
	}
	if kind, ok := schema["type"].(string); ok {
		schema["type"] = []string{kind, "null"}
	}
	return schema
}
