package codec

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/fxamacker/cbor/v2"

	"github.com/corralcache/corral/internal/entry"
)

// Check refuses a type that the encoding would fail on, or bring back empty.
func (s *Set[V]) Check() error {
	c := checker{seen: map[reflect.Type]bool{}}
	switch s.writes {
	case entry.JSON:
		c.marshalers = []reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler]()}
	case entry.CBOR:
		c.marshalers = []reflect.Type{reflect.TypeFor[cbor.Marshaler](), reflect.TypeFor[encoding.BinaryMarshaler]()}
		c.cbor = true
	default:
		return nil
	}
	return c.check(reflect.TypeFor[V]())
}

type checker struct {
	marshalers []reflect.Type
	cbor       bool
	seen       map[reflect.Type]bool
}

func (c checker) check(t reflect.Type) error {
	if c.seen[t] || c.encodesItself(t) {
		return nil
	}
	c.seen[t] = true
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return fmt.Errorf("%v cannot be encoded", t)
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return c.check(t.Elem())
	case reflect.Struct:
		return c.checkFields(t)
	}
	return nil
}

func (c checker) encodesItself(t reflect.Type) bool {
	for _, marshaler := range c.marshalers {
		if reflect.PointerTo(t).Implements(marshaler) {
			return true
		}
	}
	return c.cbor && t.PkgPath() == "math/big" && t.Name() == "Int"
}

func (c checker) checkFields(t reflect.Type) error {
	exported, hidden := false, false
	for _, field := range reflect.VisibleFields(t) {
		tag, ok := field.Tag.Lookup("cbor")
		if !ok || !c.cbor {
			tag = field.Tag.Get("json")
		}
		switch {
		case field.Anonymous && !c.encodesItself(field.Type) && isStruct(field.Type):
			// Its fields are listed too. An embedded mutex has none that matter.
		case !field.IsExported():
			hidden = hidden || field.Type.Size() > 0
		case tag == "-":
			exported = true
		default:
			exported = true
			if err := c.check(field.Type); err != nil {
				return fmt.Errorf("field %s: %w", field.Name, err)
			}
		}
	}
	if hidden && !exported && t.PkgPath() != "sync" {
		return fmt.Errorf("%v has no exported field, so it would come back empty", t)
	}
	return nil
}

func isStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct
}
