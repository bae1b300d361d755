package spec

import "errors"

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
}

// Input is what a set of manifests holds.
type Input struct {
	Job   *Job
	Notes []Note
}

// Load reads the one job in the files.
func Load([]File, Options) (*Input, error) { return nil, errors.ErrUnsupported }
