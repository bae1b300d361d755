// Package tarball archives a file or directory that a program may be changing.
package tarball

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write archives source, whose entry is named top. It follows no link.
func Write(w io.Writer, source, top string) error {
	archive := tar.NewWriter(w)
	err := filepath.Walk(source, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			err = add(archive, path, filepath.Join(".", top, path[len(source):]), info)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the program deleted it meanwhile
		}
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func add(archive *tar.Writer, path, name string, info fs.FileInfo) (err error) {
	var link string
	var content *os.File
	switch info.Mode().Type() {
	case fs.ModeSocket:
		return nil // tar has no form for one
	case fs.ModeDir:
		name += "/"
	case fs.ModeSymlink:
		if link, err = os.Readlink(path); err != nil {
			return err
		}
	case 0:
		if content, err = os.Open(path); err != nil {
			return err
		}
		defer content.Close()
	}
	header, err := tar.FileInfoHeader(nameless{info}, link)
	if err != nil {
		return err
	}
	header.Name = name
	if err := archive.WriteHeader(header); err != nil || content == nil {
		return err
	}
	if _, err := io.CopyN(archive, content, header.Size); err != nil {
		return fmt.Errorf("copy %s: %w", path, err)
	}
	return nil
}

// nameless keeps owners from being looked up, which under a container's root
// could load that container's libraries.
type nameless struct{ fs.FileInfo }

func (nameless) Uname() (string, error) { return "", nil }
func (nameless) Gname() (string, error) { return "", nil }
