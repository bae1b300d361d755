package spec

import (
	"strconv"
	"strings"
)

// Problem is one reason why a manifest is refused. Line and Field are empty where they don't apply.
type Problem struct {
	File    string
	Line    int
	Field   string
	Message string
}

// Error reads like "job.yaml:12: spec.tfReplicaSpecs.Worker.replicas: what is wrong; the fix".
func (p *Problem) Error() string {
	var parts []string
	if p.File != "" {
		parts = append(parts, position(p.File, p.Line))
	}
	if p.Field != "" {
		parts = append(parts, p.Field)
	}
	return strings.Join(append(parts, p.Message), ": ")
}

func position(file string, line int) string {
	if line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}

// Note says that tfrun doesn't take a part of a manifest as it stands.
type Note struct {
	Field     string `json:"field"`
	Treatment string `json:"treatment"`
	Message   string `json:"message"`
	// Warning is set where the user probably wants to fix the file.
	Warning bool   `json:"warning,omitempty"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
}

// The treatments that a Note reports.
const (
	Ignored = "ignored"
	Changed = "changed"
	Unknown = "unknown"
	Missing = "missing"
)
