package process

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// stillThere reports fs.ErrNotExist if an open file is no longer at its path.
func stillThere(file *os.File) error {
	opened, err := file.Stat()
	if err != nil {
		return err
	}
	current, err := os.Stat(file.Name())
	if err == nil && !os.SameFile(opened, current) {
		return fs.ErrNotExist
	}
	return err
}

func (e *Engine) tempDir(run string) (string, error) {
	parent := filepath.Join(runDir(e.opts.Dir, run), "tmp")
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "")
}

// makeOnce makes a directory appear whole, unless it is there already.
func (e *Engine) makeOnce(run, dir string, fill func(dir string) error) (err error) {
	// RemoveRun of another run may take a parent away while it is still empty.
	for range 5 {
		if err = e.tryMakeOnce(run, dir, fill); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

func (e *Engine) tryMakeOnce(run, dir string, fill func(dir string) error) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	draft, err := e.tempDir(run)
	if err != nil {
		return err
	}
	if err = fill(draft); err == nil {
		err = os.Rename(draft, dir)
	}
	if err == nil {
		return nil
	}
	if _, absent := os.Stat(dir); absent == nil {
		err = nil // another caller was first
	}
	return errors.Join(err, removeTree(draft))
}

// removeTree is os.RemoveAll, also for directories that a program made read-only.
func removeTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil // what is still in the way shows below
	})
	return os.RemoveAll(dir)
}
