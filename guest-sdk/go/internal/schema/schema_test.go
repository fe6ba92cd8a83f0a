package schema

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

func expect[T any](t *testing.T, output bool, want string) {
	t.Helper()
	schema, err := derive(reflect.TypeFor[T](), output)
	if err != nil {
		t.Fatal(err)
	}
	var wanted any
	if err := json.Unmarshal([]byte(want), &wanted); err != nil {
		t.Fatal(err)
	}
	got, _ := json.Marshal(schema)
	if sorted, _ := json.Marshal(wanted); string(got) != string(sorted) {
		t.Errorf("%v:\n got %s\nwant %s", reflect.TypeFor[T](), got, sorted)
	}
}

func TestValuesFollowEncodingJSON(t *testing.T) {
	expect[int8](t, false, `{"type":"integer","minimum":-128,"maximum":127}`)
	expect[uint16](t, false, `{"type":"integer","minimum":0,"maximum":65535}`)
	expect[[]byte](t, false, `{"type":"string","contentEncoding":"base64"}`)
	expect[[2]bool](t, false, `{"type":"array","items":{"type":"boolean"},"minItems":2,"maxItems":2}`)
	expect[map[int]any](t, false, `{"type":"object","additionalProperties":{}}`)
	expect[time.Time](t, false, `{"type":"string","format":"date-time"}`)
	expect[netip.Addr](t, false, `{"type":"string"}`)
	expect[json.RawMessage](t, true, `{}`)
	expect[[]float64](t, true, `{"type":["array","null"],"items":{"type":"number"}}`)
}

func TestTagsShapeAnObject(t *testing.T) {
	type page struct {
		Size  int64 `json:"size,string"`
		Order bool  `json:"order"`
	}
	type search struct {
		page
		Order   *string `json:"order" enum:"new,old" description:"Which first."`
		Text    string  `json:",omitempty"`
		Skipped func()  `json:"-"`
		_       chan int
	}
	expect[search](t, false, `{"type":"object","additionalProperties":false,"required":["size"],"properties":{
		"size":{"type":"string"},
		"Text":{"type":"string"},
		"order":{"description":"Which first.","anyOf":[{"type":"string","enum":["new","old"]},{"type":"null"}]}}}`)
}

func TestARecursiveTypeIsDefinedOnce(t *testing.T) {
	type list struct{ Next *list }
	const body = `"type":"object","additionalProperties":false,"required":[],
		"properties":{"Next":{"anyOf":[{"$ref":"#/$defs/Type1"},{"type":"null"}]}}`
	expect[list](t, false, `{`+body+`,"$defs":{"Type1":{`+body+`}}}`)
}

func TestUnfitInputsAreExplained(t *testing.T) {
	type counted struct {
		N int `enum:"1,2"`
	}
	for words, input := range map[string]any{
		"use a struct":              "",
		"chan int has no JSON form": struct{ C chan int }{},
		"only for strings":          counted{},
	} {
		if _, err := Input(reflect.TypeOf(input)); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%T: got %v, want %q", input, err, words)
		}
	}
}
