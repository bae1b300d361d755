package login

import (
	"testing"

	"github.com/distribution/reference"
)

func TestWhichImagesAKeyCovers(t *testing.T) {
	for _, tc := range []struct {
		key, image string
		want       bool
	}{
		{"https://index.docker.io/v1/", "busybox", true},
		{"docker.io", "team/app", true},
		{"docker.io", "registry.example/app", false},
		{"*.example", "registry.example/app", true},
		{"*.example", "a.b.example/app", false},
		{"registry.example", "registry.example:5000/app", false},
		{"registry.example", "registry.example.test/app", false},
		{"registry.example/team", "registry.example/team/app", true},
		{"registry.example/team", "registry.example/other/app", false},
		{"[::1]:5000", "[::1]:5000/app", true},
	} {
		image, err := reference.ParseNormalizedNamed(tc.image)
		if err != nil || covers(tc.key, image) != tc.want {
			t.Errorf("%+v: got the opposite, or %v", tc, err)
		}
	}
}
