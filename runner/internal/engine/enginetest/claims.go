package enginetest

import (
	"slices"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

const claimContent = `{"gpus":["GPU-1", "é=$x"]}`

// Claim gives a run's claim as a fresh handle sees it, or the zero Claim.
func (f *Fixture) Claim(run string) engine.Claim {
	f.Helper()
	all, err := f.open().Claims(f.Ctx)
	f.Must(err)
	all = slices.DeleteFunc(all, func(c engine.Claim) bool { return c.Run != run })
	if len(all) > 1 {
		f.Fatalf("one run has the claims %+v", all)
	}
	return append(all, engine.Claim{})[0]
}

func claims(f *Fixture) {
	other := f.RunID + "-removed"
	f.Must(f.Engine.DropClaim(f.Ctx, f.RunID))
	f.Must(f.Engine.PutClaim(f.Ctx, other, "other"))
	for _, content := range []string{"first", "first", claimContent} {
		f.Must(f.Engine.PutClaim(f.Ctx, f.RunID, content))
		f.Equal("the claim", f.Claim(f.RunID).Content, content)
	}
	f.Must(f.Engine.DropClaim(f.Ctx, f.RunID))
	f.Equal("a dropped claim", f.Claim(f.RunID), engine.Claim{})
	f.Equal("another run's claim", f.Claim(other).Content, "other")
	f.Must(f.Engine.RemoveRun(f.Ctx, other))
	f.Equal("the claim of a removed run", f.Claim(other), engine.Claim{})
}

func containersKeepClaims(f *Fixture) {
	c := f.Script(Idle)
	c.Claim, c.Security.ReadOnlyRoot = claimContent, true
	f.Launch(c)
	want := engine.Claim{Run: f.RunID, Content: claimContent}
	f.Equal("a claim that was missing at the start", f.Claim(f.RunID), want)
	f.Must(f.Engine.PutClaim(f.Ctx, f.RunID, claimContent))
	f.Equal("a claim that was put again", f.Claim(f.RunID), want)
	f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
	f.Equal("the claim between two attempts", f.Claim(f.RunID).Content, claimContent)
	c.ID.Attempt++
	f.Launch(c)
	f.Must(f.open().RemoveRun(f.Ctx, f.RunID))
	f.Equal("the claim of a removed run", f.Claim(f.RunID), engine.Claim{})
}

func ownContainer(f *Fixture) {
	own, err := f.Engine.OwnContainer(f.Ctx)
	f.Must(err)
	f.Equal("the container that the test runs in", own, "")
}
