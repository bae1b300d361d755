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
var unsupportedKinds = map[string]string{
	"MPIJob":   "its spec.mpiReplicaSpecs need a launcher that starts the workers over SSH or kubectl",
	"MXJob":    "today's operator no longer has that kind",
	"TrainJob": "its pods come from a runtime that is installed in a cluster",
}

// Load reads the one job in the files. Its error is a *multierror.Error that
// holds a *Problem for everything that is wrong: in the flags, then in file order.
func Load(files []File, opts Options) (*Input, error) {
	l := &loader{opts: opts, flags: &reader{}}
	l.edits = l.flags.parseOverrides(opts.Overrides)
	size := 0
	for _, file := range files {
		r := &reader{file: file.Name, nodeList: opts.NodeList}
		l.readers = append(l.readers, r)
		if size += len(file.Data); size > MaxManifestBytes {
			r.refuseLine(0, "the manifests are over the limit of %d MiB; keep data in a volume", MaxManifestBytes>>20)
			break
		}
		l.readFile(r, file.Data)
	}
	var input *Input
	if l.kind != nil {
		input = l.readInput()
	}
	// A flag may have replaced a tag. Any that is left is refused, also where nothing reads it.
	for _, s := range l.documents {
		for _, line := range s.at.Templates() {
			s.refuseLine(line, "has an unrendered {{ }} placeholder; render the template first")
		}
	}
	notes, err := collect(append([]*reader{l.flags}, l.readers...), opts.Strict)
	switch {
	case err != nil:
		return nil, err
	case input == nil:
		return nil, joinProblems([]error{l.noJob()})
	}
	input.Notes = notes
	return input, nil
}

// loader sorts the objects of all files by kind.
type loader struct {
	opts      Options
	edits     *edits
	flags     *reader // has the problems of the overrides
	readers   []*reader
	documents []source

	// job is the first one. Its kind is nil if tfrun doesn't run that.
	job     source
	kind    kind
	objects []source
	others  []string // the kind of everything but the job
}

func (l *loader) readFile(r *reader, data []byte) {
	file := document.Parse(data)
	if file.BadTextLine > 0 {
		r.note(Note{Line: file.BadTextLine, Treatment: Changed, Warning: true,
			Message: "bytes that are not UTF-8 were replaced with U+FFFD; save the file as UTF-8"})
	}
	for _, node := range file.Documents {
		at := document.Root(node)
		l.documents = append(l.documents, source{r, at})
		l.readObject(r, at)
	}
	if file.Err != nil {
		r.refuseLine(file.Err.Line, "%s", file.Err.Message)
	}
}

func (l *loader) readObject(r *reader, at *place) {
	if !at.Is(document.Map) {
		// This text is not repeated: it may be a password, or the end of a broken Secret.
		message := "this is not a Kubernetes manifest; it must be a map with apiVersion, kind, metadata and spec"
		if placeholder.MatchString(at.Text()) {
			message += " (it looks like an unrendered placeholder)"
		}
		r.problem(at.Line, at.Path(), message)
		at.Break()
		return
	}
	kindAt := at.Key("kind")
	name := kindAt.Text()
	k, unsupported := kindLike(name, at.Key("spec")), unsupportedKinds[name]
	switch {
	case name == "":
		r.require(kindAt, "say what the object is, as in kind: %s", kinds[0].traits().name)
	case placeholder.MatchString(name):
		r.reject(kindAt, "is not a kind; render the template first")
	case strings.HasSuffix(name, "List") && at.Key("items").Is(document.List):
		l.readList(r, at, strings.TrimSuffix(name, "List"))
	case objectKind(at) != "":
		l.others, l.objects = append(l.others, name), append(l.objects, source{r, at})
	case k == nil && unsupported == "":
		l.others = append(l.others, name)
		if closest := document.Closest(name, sortedKeys(objectVersions)); closest != "" && !strings.Contains(at.Key("apiVersion").Text(), "/") {
			r.warn(kindAt, Unknown, "%s is not a kind, so this object is skipped; did you mean %q?", quote(name), closest)
		} else {
			r.inform(kindAt, Ignored, "the %s named %s is skipped: tfrun has no use for that kind", quote(name), quote(at.Key("metadata", "name").Text()))
		}
	case l.job.at != nil:
		r.refuse(kindAt, "this is a second job, after the one at %s; give tfrun one job at a time", position(l.job.file, l.job.at.Key("kind").Line))
	default:
		if l.job, l.kind = (source{r, at}), k; k == nil {
			r.refuse(kindAt, "tfrun can't run this %s: %s; it runs %s", name, unsupported, kindNames())
			r.refuseUnrendered(at)
		}
	}
}

// readList also reads the API server's own lists, such as a SecretList, whose items don't say what they are.
func (l *loader) readList(r *reader, list *place, itemKind string) {
	for _, item := range list.Key("items").Items() {
		if itemKind != "" && item.Is(document.Map) && !item.Key("kind").Set() {
			item.Key("kind").Put(itemKind, "")
			item.Key("apiVersion").Put(list.Key("apiVersion").Text(), "")
		}
		l.readObject(r, document.Root(item.Node)) // A field has the same path in a list as outside one.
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

// refuseUnrendered is for a job whose fields won't be checked: it reports those that name a job or an image with a placeholder.
func (r *reader) refuseUnrendered(at *place) {
	if (at.Name() == "name" || at.Name() == "namespace" || strings.HasSuffix(strings.ToLower(at.Name()), "image")) && placeholder.MatchString(at.Text()) {
		r.reject(at, "is not filled in; render the template first")
	}
	for _, child := range at.Children() {
		r.refuseUnrendered(child)
	}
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
	if len(l.others) > 0 {
		slices.Sort(l.others)
		found = "it has only the kinds " + listed(slices.Compact(l.others))
	}
	return &Problem{
		File:    printable(strings.Join(files, ", ")),
		Message: "no job found: " + found + "; give a manifest of kind " + kindNames(),
	}
}
