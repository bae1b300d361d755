package process

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Archive reads a path under a mount from the real directory, and any other from the host.
func (e *Engine) Archive(_ context.Context, name, path string) (io.ReadCloser, error) {
	c, err := e.container(name)
	if err != nil {
		return nil, err
	}
	path = filepath.Clean(path)
	r := rewriter{mounts: c.Mounts}
	source := absolute(c.WorkDir, r.path("", path))
	if m, ok := c.Mounts.at(path); ok && m.Path == path {
		// Mounting follows a link, so the program sees what it leads to.
		source, err = filepath.EvalSymlinks(source)
	} else {
		_, err = os.Lstat(source)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil, fmt.Errorf("%s in %s: %w", path, name, engine.ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(writeTar(writer, source, filepath.Base(path))) }()
	return reader, nil
}

func writeTar(w io.Writer, source, top string) error {
	archive := tar.NewWriter(w)
	err := filepath.Walk(source, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			err = addToTar(archive, path, filepath.Join(".", top, path[len(source):]), info)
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

func addToTar(archive *tar.Writer, path, name string, info fs.FileInfo) (err error) {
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
	header, err := tar.FileInfoHeader(info, link)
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
