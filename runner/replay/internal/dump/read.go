// Package dump reads what kubectl printed about a cluster: objects and logs,
// from a file, a directory or an archive. It writes nothing to disk.
package dump

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/document"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
)

const (
	maxBytes    = 512 << 20
	maxWrappers = 4
	// maxParts bounds the objects and logs. Each costs time and memory, however little text it has.
	maxParts = 4_000_000
	// growth is how many times its text an ordinary object may take in memory. Only the rest counts against a limit.
	growth = 8
	// maxContainers bounds the containers of a pod, and the roles that its variables may name.
	maxContainers = 200
	maxPathBytes  = 4096
	maxProblems   = 20
)

// Dump is everything that could be read.
type Dump struct {
	Name       string
	Jobs       []*Job
	Pods       []*Pod
	Events     []*Event
	Statuses   []*Status
	ConfigMaps []*ConfigMap
	Logs       []*Log
	// SecretValues are kept only so that they can be masked.
	SecretValues []string
	// Problems say what could not be read.
	Problems []string
}

// Source is a place in a dump.
type Source struct {
	File string
	Line int
}

func (s Source) String() string { return fmt.Sprintf("%s:%d", s.File, s.Line) }

// refusal ends the reading, where other errors cost only a part of the dump.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

func isRefusal(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

type reader struct {
	dump *Dump
	left allowance
	seen map[identity]int
}

// allowance is what a dump may still have.
type allowance struct {
	// text, unpacked and decoded are bytes: of the files' contents, of gzip's output, and of pods and jobs in memory.
	text, unpacked, decoded int64
	// values is what aliases may add.
	values int
	parts  int
}

// Read reads the dump at a path, or from stdin if the path is "-".
func Read(name string, stdin io.Reader) (*Dump, error) {
	return read(name, stdin, allowance{text: maxBytes, unpacked: maxBytes, decoded: maxBytes, values: document.MaxValues, parts: maxParts})
}

func read(name string, stdin io.Reader, left allowance) (*Dump, error) {
	r := &reader{dump: &Dump{Name: name}, left: left, seen: map[identity]int{}}
	var err error
	if name == "-" {
		r.dump.Name = "<stdin>"
		err = r.readStream(r.dump.Name, stdin, 0, true)
	} else {
		err = r.readPath(name)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%w; give a file, directory or tar of kubectl's output, or - for standard input", pathErr.Err)
	}
	if err != nil {
		return nil, exitcode.Errorf(exitcode.BadInput, "%s: %w", r.dump.Name, err)
	}
	return r.dump, nil
}

func (r *reader) problem(format string, args ...any) {
	if n := len(r.dump.Problems); n < maxProblems {
		r.dump.Problems = append(r.dump.Problems, fmt.Sprintf(format, args...))
	} else if n == maxProblems {
		r.dump.Problems = append(r.dump.Problems, "more parts that can't be read")
	}
}

// tolerate makes a problem of any error but a refusal.
func (r *reader) tolerate(name string, err error) error {
	if err == nil || isRefusal(err) {
		return err
	}
	r.problem("all or part of %s, which can't be read: %v", name, err)
	return nil
}

func (r *reader) readPath(name string) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		return r.readFile(filepath.Base(name), file, true)
	}
	// A link may not lead out of the dump, or any file of this user's could end up in a report.
	root, err := os.OpenRoot(name)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err == nil && hidden(name) && entry.IsDir():
			return fs.SkipDir
		case err == nil && !hidden(name):
			err = r.readEntry(root, name)
		}
		return r.tolerate(name, err)
	})
}

func (r *reader) readEntry(root *os.Root, name string) error {
	if info, err := root.Stat(name); err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return r.readFile(name, file, false)
}

// hidden also covers the ._ files that macOS puts into archives.
func hidden(name string) bool { return name != "." && strings.HasPrefix(path.Base(name), ".") }

func (r *reader) readFile(name string, file *os.File, alone bool) error {
	if info, err := file.Stat(); err == nil && info.Size() > r.left.text {
		return errTooLarge
	}
	return r.readStream(name, file, 0, alone)
}

var errTooLarge = refuse("the dump, once unpacked, is over the limit of %d MiB; collect one job, and only the end of its logs (kubectl logs --tail)", maxBytes>>20)

var errTooManyParts = refuse("the dump is over the limit of %d objects and logs; collect one job, or one namespace", maxParts)

func (r *reader) spendParts(count int) error {
	if r.left.parts -= count; r.left.parts < 0 {
		return errTooManyParts
	}
	return nil
}

// metered fails once it has given more than is left.
type metered struct {
	io.Reader
	left *int64
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if *m.left -= int64(n); *m.left < 0 {
		return 0, errTooLarge
	}
	return n, err
}

// readStream tells forms apart by their content. A file that is alone is the whole dump, so it is no log.
func (r *reader) readStream(name string, stream io.Reader, wrappers int, alone bool) error {
	if wrappers > maxWrappers {
		return refuse("archives are nested deeper than the limit of %d levels; unpack them", maxWrappers)
	}
	buffered := bufio.NewReader(stream)
	head, err := buffered.Peek(512)
	switch {
	case isRefusal(err):
		return err
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return fmt.Errorf("not valid gzip: %w", err)
		}
		return r.readStream(strings.TrimSuffix(name, ".gz"), metered{unzipped, &r.left.unpacked}, wrappers+1, alone)
	case len(head) == 512 && bytes.HasPrefix(head[257:], []byte("ustar")):
		return r.tolerate(name, r.readTar(buffered, wrappers+1))
	}
	for magic, form := range otherArchives {
		if bytes.HasPrefix(head, []byte(magic)) {
			return fmt.Errorf("this is a %s file; unpack it, and give the directory", form)
		}
	}
	data, err := io.ReadAll(metered{document.AsUTF8(buffered), &r.left.text})
	if err = r.tolerate(name, err); err != nil {
		return err
	}
	return r.readText(name, data, alone)
}

var otherArchives = map[string]string{"PK\x03\x04": "zip", "\xfd7zXZ\x00": "xz", "\x28\xb5\x2f\xfd": "zstd", "BZh91AY": "bzip2"}

func (r *reader) readTar(stream io.Reader, wrappers int) error {
	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch name := path.Clean(header.Name); {
		case header.Size > r.left.text:
			return errTooLarge
		case len(name) > maxPathBytes:
			r.problem("the archive's entry %s, which is skipped since no path can be that long", document.Quote(name))
		case !filepath.IsLocal(name):
			r.problem("the archive's entry %q, which is skipped since its path leaves the archive", header.Name)
		case header.Typeflag == tar.TypeReg && !hidden(name):
			if err := r.tolerate(name, r.readStream(name, archive, wrappers, false)); err != nil {
				return err
			}
		}
	}
}

var objectStart = regexp.MustCompile(`(?m)^(apiVersion|kind|items):|"(apiVersion|kind)"\s*:`)

func (r *reader) readText(name string, data []byte, alone bool) error {
	data, sections, err := r.takeLogSections(name, data)
	if err != nil {
		return err
	}
	extension := strings.ToLower(path.Ext(name))
	switch {
	case alone, extension == ".yaml", extension == ".yml", extension == ".json",
		extension != ".log" && objectStart.Match(data[:min(len(data), 1024)]):
		return r.readObjects(name, data)
	case !sections:
		return r.addLogFile(name, data)
	}
	return nil
}
