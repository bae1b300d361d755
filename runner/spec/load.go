package spec

import (
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// MaxManifestBytes bounds the size of all files together.
const MaxManifestBytes = 16 << 20

// File is a manifest, and the name that messages call it by.
type File struct {
	Name string
	Data []byte
}

// Options are what Load needs from outside the files.
type Options struct {
	// NameSuffix is random text that completes a generateName.
	NameSuffix string
	// Strict makes a Problem of every Note that is a warning.
	Strict bool
	// NodeList says that replicas are placed on a list of nodes, by their labels and taints.
	NodeList  bool
	Overrides Overrides
}

// unsupportedKinds are training jobs too, so they are refused, where other kinds are skipped.
var unsupportedKinds = []string{"MPIJob", "MXJob", "TrainJob"}

// Load reads the one job in the files. Its error is a *multierror.Error that
// holds a *Problem for everything that is wrong, in file order.
func Load(files []File, opts Options) (*Input, error) {
	l := &loader{opts: opts}
	size := 0
	for _, file := range files {
		r := &reader{file: file.Name}
		l.readers = append(l.readers, r)
		if size += len(file.Data); size > MaxManifestBytes {
			r.refuseLine(0, "the manifests are over the limit of %d MiB; keep data in a volume", MaxManifestBytes>>20)
			break
		}
		l.readFile(r, file.Data)
	}
	notes, err := collect(l.readers)
	switch {
	case err != nil:
		return nil, err
	case l.job == nil:
		return nil, joinProblems([]error{l.noJob()})
	}
	return &Input{Job: l.job, Notes: notes}, nil
}

// loader sorts the objects of all files by kind.
type loader struct {
	opts    Options
	readers []*reader
	job     *Job
	// jobAt is the file and line of the first job, valid or not.
	jobAt   string
	skipped []string // kinds
}

func (l *loader) readFile(r *reader, data []byte) {
	file := document.Parse(data)
	if file.BadTextLine > 0 {
		r.note(Note{Line: file.BadTextLine, Treatment: Changed, Warning: true,
			Message: "bytes that are not UTF-8 were replaced with U+FFFD; save the file as UTF-8"})
	}
	for _, node := range file.Documents {
		l.readObject(r, document.Root(node))
	}
	if file.Err != nil {
		r.refuseLine(file.Err.Line, "%s", file.Err.Message)
	}
}

func (l *loader) readObject(r *reader, at *place) {
	if !at.Is(document.Map) {
		r.refuse(at, "this is not a Kubernetes manifest; it must be a map with apiVersion, kind, metadata and spec")
		return
	}
	kindAt := at.Key("kind")
	name := kindAt.Text()
	k := kindLike(name, at.Key("spec"))
	switch {
	case name == "":
		r.require(kindAt, "say what the object is, as in kind: %s", kinds[0].traits().name)
	case strings.HasSuffix(name, "List") && at.Key("items").Is(document.List):
		for items, i := at.Key("items"), 0; i < items.Len(); i++ {
			l.readObject(r, items.Index(i))
		}
	case k == nil && !slices.Contains(unsupportedKinds, name):
		l.skipped = append(l.skipped, quote(name))
		r.inform(kindAt, Ignored, "the %s named %s is skipped: tfrun has no use for that kind", quote(name), quote(at.Key("metadata", "name").Text()))
	case l.jobAt != "":
		r.refuse(kindAt, "this is a second job, after the one at %s; give tfrun one job at a time", l.jobAt)
	default:
		l.jobAt = position(r.file, kindAt.Line)
		if k == nil {
			r.refuse(kindAt, "tfrun can't run a %s; it runs %s", name, kindNames())
		} else {
			l.job = r.readJob(k, at, l.opts)
		}
	}
}

// kindLike also finds a kind whose name is misspelt, so that such a job is corrected and not skipped.
func kindLike(name string, spec *place) kind {
	for _, k := range kinds {
		t := k.traits()
		if strings.EqualFold(name, t.name) || spec.Key(t.rolesKey).Set() && document.Closest(name, []string{t.name}) != "" {
			return k
		}
	}
	return nil
}

func kindNames() string {
	names := make([]string, len(kinds))
	for i, k := range kinds {
		names[i] = k.traits().name
	}
	return strings.Join(names, ", ")
}

func (l *loader) noJob() *Problem {
	files := make([]string, len(l.readers))
	for i, r := range l.readers {
		files[i] = r.file
	}
	found := "the input is empty"
	if len(l.skipped) > 0 {
		slices.Sort(l.skipped)
		found = "it has only the kinds " + strings.Join(slices.Compact(l.skipped), ", ")
	}
	return &Problem{
		File:    printable(strings.Join(files, ", ")),
		Message: "no job found: " + found + "; give a manifest of kind " + kindNames(),
	}
}
