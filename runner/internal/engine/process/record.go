package process

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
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
