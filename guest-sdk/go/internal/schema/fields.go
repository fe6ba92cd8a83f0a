package schema

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// A field is a struct's field as encoding/json sees it.
type field struct {
	reflect.StructField
	name    string
	options []string
	// Of the fields with one name, the lowest rank wins: the shallower, then the tagged.
	rank int
	// behindPointer says that it is absent when an embedded pointer is nil.
	behindPointer bool
}

func (f field) has(option string) bool { return slices.Contains(f.options, option) }

// fieldsOf includes the fields of embedded structs, without those that are hidden or ambiguous.
func fieldsOf(t reflect.Type) []field {
	all := candidates([]reflect.Type{t}, false)
	var visible []field
	for i, f := range all {
		hides := func(other field) bool { return other.name == f.name && other.rank <= f.rank }
		if !slices.ContainsFunc(all[:i], hides) && !slices.ContainsFunc(all[i+1:], hides) {
			visible = append(visible, f)
		}
	}
	return visible
}

// candidates lists the fields of the last in a chain of embedded structs.
func candidates(chain []reflect.Type, behindPointer bool) (found []field) {
	t := chain[len(chain)-1]
	for i := range t.NumField() {
		f := t.Field(i)
		inner, isPointer := f.Type, f.Type.Kind() == reflect.Pointer
		if isPointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-" || !f.IsExported() && !embedded:
		case embedded && name == "":
			if !slices.Contains(chain, inner) {
				found = append(found, candidates(append(chain, inner), behindPointer || isPointer)...)
			}
		default:
			rank := 2 * len(chain)
			if name == "" {
				rank++
			}
			found = append(found, field{f, cmp.Or(name, f.Name), strings.Split(options, ","), rank, behindPointer})
		}
	}
	return found
}
