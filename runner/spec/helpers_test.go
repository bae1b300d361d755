package spec

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/go-multierror"
)

// base is a valid job that tests edit. They rely on its line numbers.
const base = `apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: mnist
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
          - name: tensorflow
            image: trainer:1
`

const (
	rolesPath     = "spec.tfReplicaSpecs"
	workerPath    = rolesPath + ".Worker"
	podPath       = workerPath + ".template.spec"
	containerPath = podPath + ".containers[0]"

	smallTemplate = "template: {spec: {containers: [{name: tensorflow, image: trainer:1}]}}"
)

// edit replaces text in base; its arguments are pairs of old and new.
func edit(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(base) }

// These add lines to base at one level, from line 14 on.
func inContainer(lines ...string) string { return indented(12, lines) }
func inPod(lines ...string) string       { return indented(10, lines) }
func inWorker(lines ...string) string    { return indented(6, lines) }
func inRoles(lines ...string) string     { return indented(4, lines) }
func inSpec(lines ...string) string      { return indented(2, lines) }

func indented(width int, lines []string) string {
	text := base
	for _, line := range lines {
		text += strings.Repeat(" ", width) + line + "\n"
	}
	return text
}

func roleLine(key, fields string) string { return key + ": {" + fields + smallTemplate + "}" }

func loadText(text string) (*Input, error) {
	return loadWith(Options{NameSuffix: "x7k2p"}, text)
}

// loadWith loads documents as one file.
func loadWith(opts Options, documents ...string) (*Input, error) {
	return Load([]File{{Name: "job.yaml", Data: []byte(strings.Join(documents, "\n---\n"))}}, opts)
}

// jobOf writes a job named j, with the field on line 5 and roles like "Worker=2" from line 7.
func jobOf(kind, field string, roles ...string) string {
	t := kindNamed(kind).traits()
	text := fmt.Sprintf("apiVersion: kubeflow.org/v1\nkind: %s\nmetadata: {name: j}\nspec:\n  %s\n  %s:\n", kind, field, t.rolesKey)
	for _, role := range roles {
		key, count, _ := strings.Cut(role, "=")
		text += fmt.Sprintf("    %s: {replicas: %s, template: {spec: {containers: [{name: %s, image: a:1}]}}}\n", key, count, t.container)
	}
	return text
}

func wantProblem(t *testing.T, err error, field, says string) {
	t.Helper()
	if problems := problemsOf(t, err); len(problems) != 1 || problems[0].Field != field || !strings.Contains(problems[0].Message, says) {
		t.Errorf("got:\n%v\nwant only %s: ...%s...", err, field, says)
	}
}

func wantNoted(t *testing.T, input *Input, fields ...string) {
	t.Helper()
	var got []string
	for _, note := range input.Notes {
		got = append(got, note.Field)
	}
	wantEqual(t, "noted fields", strings.Join(got, "\n"), strings.Join(fields, "\n"))
}

// failer is what *testing.T and *rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func mustLoad(t failer, text string) *Input {
	t.Helper()
	input, err := loadText(text)
	if err != nil {
		t.Fatalf("refused:\n%v\n%s", err, text)
	}
	return input
}

func problemsOf(t failer, err error) []*Problem {
	t.Helper()
	var all *multierror.Error
	if !errors.As(err, &all) {
		t.Fatalf("got %v, want a list of problems", err)
	}
	problems := make([]*Problem, len(all.Errors))
	for i, one := range all.Errors {
		if !errors.As(one, &problems[i]) {
			t.Fatalf("%v is not a *Problem", one)
		}
	}
	return problems
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
