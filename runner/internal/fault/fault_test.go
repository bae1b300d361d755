package fault

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

var good = map[string]Fault{
	"kill:Worker-1":                            {Action: Kill, Replica: "worker-1"},
	"pause:ps-0,for=2m,after=1s":               {Action: Pause, Replica: "ps-0", After: time.Second, For: 2 * time.Minute},
	"oom:worker-0,after=1s,on=a{1,2}: x,for=1": {Action: OOM, Replica: "worker-0", After: time.Second, On: "a{1,2}: x,for=1"},
	"delay:chief-0,after=3s":                   {Action: Delay, Replica: "chief-0", For: 3 * time.Second},
}

var bad = map[string]string{
	"":                             "not an action",
	"crash:worker-0":               "not an action",
	"kill":                         "names no replica",
	"kill:w-0,after=soon":          "not a duration",
	"kill:w-0,after=-1s":           "not a duration",
	"kill:w-0,after=1s,after=2s":   "repeated",
	"kill:w-0,when=1s":             "unknown",
	"kill:w-0,on=(":                "regular expression",
	"kill:w-0,on=":                 "regular expression",
	"evict:w-0,for=1s":             "takes no for=",
	"delay:w-0":                    "one duration",
	"delay:w-0,for=1s,on=anything": "no on=",
}

func TestParse(t *testing.T) {
	for text, want := range good {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("%s gives %+v, %v", text, got, err)
		}
	}
	for text, want := range bad {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range good {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Parse(text)
		if _, badPattern := regexp.Compile(got.On); err == nil && (badPattern != nil || got.After < 0 || got.For < 0 || got.Replica == "") {
			t.Errorf("%q gives %+v", text, got)
		}
	})
}
