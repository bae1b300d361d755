package document

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// quantityForm is narrower than ParseQuantity, which takes "Gi" for zero and
// computes for minutes on an exponent of nine digits.
var quantityForm = regexp.MustCompile(`^[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$`)

// Reporter hears what Decode finds.
type Reporter interface {
	// Invalid is a value that can't be used. Its place is broken afterwards.
	Invalid(at *Place, message string)
	// Unknown is a key that is no field. Closest is the field that it resembles, or "".
	Unknown(at *Place, closest string)
	// Duplicate is a key that replaced the same key on an earlier line.
	Duplicate(at *Place, earlierLine int)
}

// Decode fills what target points to, by its json tags, with the API server's
// strictness about types. It goes on after a bad value, which it leaves zero.
// Nulls and empty collections stay nil, and a json.RawMessage is skipped.
// It returns the bytes that the lists it made take up: an item of two characters may be a large struct.
func Decode(at *Place, target any, report Reporter) (listBytes int64) {
	d := decoder{report: report}
	d.decode(at, reflect.ValueOf(target).Elem())
	return d.listBytes
}

var fieldCache sync.Map

// Fields maps the JSON names of a struct's fields, embedded ones too, to their
// indices. The result is shared, and must not be changed.
func Fields(t reflect.Type) map[string][]int {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(map[string][]int)
	}
	fields := map[string][]int{}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct:
			for inner, index := range Fields(f.Type) {
				fields[inner] = slices.Concat(f.Index, index)
			}
		case name != "" && name != "-":
			fields[name] = f.Index
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

type decoder struct {
	report    Reporter
	listBytes int64
}

func (d *decoder) invalid(at *Place, format string, args ...any) {
	d.report.Invalid(at, fmt.Sprintf(format, args...))
	at.Break()
}

func (d *decoder) decode(at *Place, v reflect.Value) {
	if !at.Set() {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case *json.RawMessage:
	case *resource.Quantity:
		d.quantity(at, target)
	case *intstr.IntOrString:
		if at.Is(String) {
			*target = intstr.FromString(at.Text())
		} else {
			d.decode(at, reflect.ValueOf(&target.IntVal).Elem())
		}
	case json.Unmarshaler:
		data, err := json.Marshal(at.Node.plain())
		if err != nil || target.UnmarshalJSON(data) != nil {
			d.invalid(at, "%s is not a valid %s; remove the field", describe(at.Node), strings.ToLower(v.Type().Name()))
		}
	default:
		d.byKind(at, v)
	}
}

func (d *decoder) byKind(at *Place, v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface:
		d.decode(at, v.Elem().Elem())
	case reflect.Pointer:
		target := reflect.New(v.Type().Elem())
		if d.decode(at, target.Elem()); !at.Broken() {
			v.Set(target)
		}
	case reflect.Struct:
		d.structure(at, v)
	case reflect.Map:
		d.mapping(at, v)
	case reflect.Slice:
		d.list(at, v)
	case reflect.String:
		d.text(at, v)
	case reflect.Bool:
		if d.expect(at, Bool, "true or false") {
			v.SetBool(at.Node.literal == "true")
		}
	default:
		d.integer(at, v)
	}
}

// expect reports a value of another kind.
func (d *decoder) expect(at *Place, kind Kind, want string) bool {
	node := at.Node
	if node.Kind == kind {
		return true
	}
	_, isBool := booleans[node.Text]
	number, err := strconv.ParseFloat(node.Text, 64)
	isNumber := err == nil && !math.IsNaN(number) && !math.IsInf(number, 0)
	var fix string
	switch {
	case node.Kind == Template:
		fix = "; render the template first"
	case kind == String && (node.Kind == Bool || node.Kind == Number):
		fix = "; quote it: " + Quote(node.Text)
	case kind == String && node.Kind == Map:
		fix = `; quote text that has ": " or braces in it`
	case node.Kind == String && (kind == Bool && isBool || kind == Number && isNumber):
		fix = "; remove the quotes"
	case kind == List:
		fix = `; start each item with "- ", or write [a, b]`
	case kind == Map:
		fix = `; write its entries as "key: value", with no "- " before them`
	}
	d.invalid(at, "must be %s, not %s%s", want, describe(node), fix)
	return false
}

func describe(node *Node) string {
	switch node.Kind {
	case Bool:
		return "the boolean " + node.Text
	case Number:
		return "the number " + shorten(node.Text)
	case List:
		return "a list"
	case Map:
		return "a map"
	case Template:
		return "a template's tag"
	default:
		return "the string " + Quote(node.Text)
	}
}

// entries calls visit for each entry of the map here.
func (d *decoder) entries(at *Place, visit func(key string, at *Place)) {
	if !d.expect(at, Map, "a map") {
		return
	}
	for _, f := range at.Node.fields {
		child := at.Key(f.key)
		if f.shadowed > 0 {
			d.report.Duplicate(child, f.shadowed)
		}
		visit(f.key, child)
	}
}

func (d *decoder) structure(at *Place, v reflect.Value) {
	fields := Fields(v.Type())
	var names []string
	d.entries(at, func(key string, at *Place) {
		if index, ok := fields[key]; ok {
			at.Node.known = true
			d.decode(at, v.FieldByIndex(index))
			return
		}
		if names == nil {
			names = slices.Sorted(maps.Keys(fields))
		}
		d.report.Unknown(at, Closest(key, names))
	})
}

func (d *decoder) mapping(at *Place, v reflect.Value) {
	d.entries(at, func(key string, at *Place) {
		if !at.Set() {
			return
		}
		value := reflect.New(v.Type().Elem()).Elem()
		d.decode(at, value)
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		v.SetMapIndex(reflect.ValueOf(key).Convert(v.Type().Key()), value)
	})
}

func (d *decoder) list(at *Place, v reflect.Value) {
	if !d.expect(at, List, "a list") || at.Len() == 0 {
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), at.Len(), at.Len()))
	d.listBytes += int64(at.Len()) * int64(v.Type().Elem().Size())
	for i := range at.Len() {
		if item := at.Index(i); item.Set() {
			d.decode(item, v.Index(i))
		} else {
			d.invalid(item, "is empty; give the item a value, or remove it")
		}
	}
}

func (d *decoder) text(at *Place, v reflect.Value) {
	switch {
	case !d.expect(at, String, "a string"):
	case strings.Contains(at.Text(), "\x00"):
		d.invalid(at, "has a NUL character, which no program can be given; remove it")
	default:
		v.SetString(strings.ToValidUTF8(at.Text(), "\uFFFD"))
	}
}

func (d *decoder) integer(at *Place, v reflect.Value) {
	if !d.expect(at, Number, "a whole number") {
		return
	}
	number, err := strconv.ParseInt(at.Node.literal, 10, 64)
	inRange := err == nil
	if !inRange {
		// 2.0 and 1e3 are whole numbers by the time that kubectl sends them.
		float, _ := strconv.ParseFloat(at.Node.literal, 64)
		if float != math.Trunc(float) {
			d.invalid(at, "must be a whole number, not %s", shorten(at.Text()))
			return
		}
		number, inRange = int64(float), math.Abs(float) < math.MaxInt64
	}
	if !inRange || v.OverflowInt(number) {
		d.invalid(at, "%s is out of range; use a number that fits in %d bits", shorten(at.Text()), v.Type().Bits())
		return
	}
	v.SetInt(number)
}

func (d *decoder) quantity(at *Place, target *resource.Quantity) {
	text := strings.TrimSpace(at.Text())
	if at.Is(Number) {
		text = at.Node.literal
	}
	if amount, ok := ParseQuantity(text); ok {
		*target = amount
		return
	}
	d.invalid(at, "%s is not a quantity; write it like 2, 500m, 512Mi or 4Gi", describe(at.Node))
}

// ParseQuantity reads an amount such as 500m or 4Gi.
func ParseQuantity(text string) (amount resource.Quantity, ok bool) {
	if !quantityForm.MatchString(text) {
		return amount, false
	}
	amount, err := resource.ParseQuantity(text)
	return amount, err == nil
}
