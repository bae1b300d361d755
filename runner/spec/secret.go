package spec

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// secret is a Secret as it is written.
type secret struct {
	metav1.TypeMeta
	Metadata   json.RawMessage   `json:"metadata"`
	Type       string            `json:"type"`
	Immutable  bool              `json:"immutable"`
	Data       map[string]string `json:"data"`
	StringData map[string]string `json:"stringData"`
}

// secretReader words every message about a Secret itself, and repeats none of
// its text: one slip in YAML makes a value, or a part of it, into a key or a name.
type secretReader struct{ source }

func (s source) readSecret() map[string][]byte {
	r := secretReader{s}
	var written secret
	document.Decode(s.at, &written, r)
	if at := s.at.Key("metadata", "name"); !dnsName.allows(at.Text()) {
		r.say(at, "is not a Secret's name; use "+dnsName.advice)
	}
	if at := s.at.Key("metadata", "namespace"); at.Text() != "" && !dnsLabel.allows(at.Text()) {
		r.say(at, "is not a namespace; use "+dnsLabel.advice)
	}

	data := map[string][]byte{}
	for _, at := range r.entries("data") {
		value, err := base64.StdEncoding.DecodeString(written.Data[at.Name()])
		if err != nil {
			r.say(at, "is not base64; encode it, or move it under stringData")
		}
		data[at.Name()] = value
	}
	for _, at := range r.entries("stringData") {
		data[at.Name()] = []byte(written.StringData[at.Name()])
	}
	s.checkDataSize(data)
	return data
}

func (r secretReader) entries(field string) (valid []*place) {
	for _, key := range r.at.Key(field).Keys() {
		if at := r.at.Key(field, key); dataKey.allows(key) {
			valid = append(valid, at)
		} else {
			r.say(at, `has a key that is not valid; use `+dataKey.advice+`, and a space after the colon`)
		}
	}
	return valid
}

// field is the path of a place, less a key that may not have been meant as one.
func (r secretReader) field(at *place) string {
	path := at.Path()
	for _, holder := range []string{"data", "stringData"} {
		inside := strings.HasPrefix(path, holder+".") || strings.HasPrefix(path, holder+"[")
		if inside && (!dataKey.allows(at.Name()) || !at.Set()) {
			return holder
		}
	}
	return path
}

func (r secretReader) say(at *place, message string) {
	if at.Broken() {
		return
	}
	if placeholder.MatchString(at.Text()) {
		message += " (it looks like an unrendered placeholder)"
	}
	r.problem(at.Line, r.field(at), message)
}

// Invalid, Unknown and Duplicate make a secretReader a document.Reporter.
func (r secretReader) Invalid(at *place, _ string) {
	switch at.Path() {
	case "data", "stringData":
		r.say(at, `must be a map; write its entries as "key: value"`)
	case "immutable":
		r.say(at, "must be true or false")
	default:
		r.say(at, "must be a string, with no NUL in it; quote it")
	}
}

func (r secretReader) Unknown(at *place, closest string) {
	r.note(Note{Line: at.Line, Treatment: Unknown, Warning: true,
		Message: "a Secret has no such field, so it has no effect; " + suggest(closest, "remove it, or check its indentation")})
}

func (r secretReader) Duplicate(at *place, earlierLine int) {
	field := ""
	if at.Path() != at.Name() && at.Set() && !strings.HasPrefix(at.Path(), "[") {
		field = r.field(at)
	}
	r.note(Note{Line: at.Line, Field: field, Treatment: Changed, Warning: true, Message: duplicateMessage(earlierLine)})
}
