package nodeapi

import "testing"

func TestWhatCountsAsAJumpInErrors(t *testing.T) {
	for counts, want := range map[ErrorCounts]bool{
		{Tally{1000, 0}, Tally{2, 2}}:         false, // too few to tell
		{Tally{0, 0}, Tally{3, 3}}:            true,
		{Tally{1000, 0}, Tally{1000, 5}}:      false,
		{Tally{1000, 0}, Tally{1000, 30}}:     true,
		{Tally{1000, 200}, Tally{1000, 250}}:  false, // a hotfix in the middle of an incident
		{Tally{1000, 600}, Tally{1000, 1000}}: true,
	} {
		if got := counts.Jump() != nil; got != want {
			t.Errorf("%+v: got %v", counts, got)
		}
	}
}
