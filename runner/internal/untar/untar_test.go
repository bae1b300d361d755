package untar

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func pack(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	t.Helper()
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, h := range headers {
		var content []byte
		if h.Typeflag == tar.TypeReg {
			content, h.Size = []byte("data"), 4
		}
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
		if _, err := w.Write(content); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return &buffer
}

func TestUnpacksOverAnEarlierCopy(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	for range 2 {
		err := Into(dir, pack(t,
			tar.Header{Typeflag: tar.TypeDir, Name: "model/", Mode: 0o555},
			tar.Header{Typeflag: tar.TypeReg, Name: "model/a/weights", Mode: 0o4500},
			tar.Header{Typeflag: tar.TypeLink, Name: "model/copy", Linkname: "model/a/weights"},
			tar.Header{Typeflag: tar.TypeSymlink, Name: "model/latest", Linkname: "copy"}))
		if err != nil {
			t.Fatal(err)
		}
	}
	data, err := os.ReadFile(filepath.Join(dir, "model/latest"))
	info, _ := os.Stat(filepath.Join(dir, "model/a/weights"))
	if err != nil || string(data) != "data" || info.Mode() != 0o500 {
		t.Errorf("read %q, %v; mode %v", data, err, info.Mode())
	}
}

func TestNothingIsWrittenOutside(t *testing.T) {
	outside := t.TempDir()
	for name, headers := range map[string][]tar.Header{
		"dots":      {{Typeflag: tar.TypeReg, Name: "../escaped"}},
		"symlink":   {{Typeflag: tar.TypeSymlink, Name: "l", Linkname: outside}, {Typeflag: tar.TypeReg, Name: "l/escaped"}},
		"hard link": {{Typeflag: tar.TypeLink, Name: "l", Linkname: "../escaped"}},
	} {
		err := Into(filepath.Join(outside, name), pack(t, headers...))
		if _, statErr := os.Lstat(filepath.Join(outside, "escaped")); err == nil || statErr == nil {
			t.Errorf("%s: got %v, and the file outside gives %v", name, err, statErr)
		}
	}
}
