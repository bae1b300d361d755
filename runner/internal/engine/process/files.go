package process

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// errDamaged marks a record that a power cut left unreadable.
var errDamaged = errors.New("damaged")

func readRecord(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(value); err != nil {
		return fmt.Errorf("%s is %w: %w", path, errDamaged, err)
	}
	return nil
}

// writeRecord replaces a file in one step. Only its owner can read it.
// It is gob because JSON would change arguments and paths that are not UTF-8.
func writeRecord(path string, value any) error {
	file, err := os.CreateTemp(filepath.Dir(path), "new-")
	if err != nil {
		return err
	}
	err = errors.Join(gob.NewEncoder(file).Encode(value), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// overwriteRecord replaces a file's content in one write, and needs no new file.
func overwriteRecord(path string, value any) error {
	var record bytes.Buffer
	if err := gob.NewEncoder(&record).Encode(value); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(record.Bytes())
	return errors.Join(err, file.Close())
}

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
