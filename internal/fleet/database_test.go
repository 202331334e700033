package fleet

import (
	"testing"

	"github.com/primetime-cli/primetime/internal/nodeapi"
)

func TestMostAdvanced(t *testing.T) {
	at := func(cluster string, sequence int64) nodeapi.Position {
		return nodeapi.Position{Cluster: cluster, Sequence: sequence}
	}
	const refused = -1
	for _, c := range []struct {
		positions []nodeapi.Position
		want      int
	}{
		{[]nodeapi.Position{at("a", 3), at("a", 9), at("a", 8)}, 1},
		{[]nodeapi.Position{{}, {}, at("a", 0)}, 2},
		{[]nodeapi.Position{{}, {}, {}}, refused},
		{[]nodeapi.Position{at("a", 3), {}, at("b", 9)}, refused},
	} {
		if got, err := mostAdvanced(c.positions); (err != nil) != (c.want == refused) || err == nil && got != c.want {
			t.Errorf("%v: got %d, %v; want %d", c.positions, got, err, c.want)
		}
	}
}
