package inspect

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRandomKeysAreToldFromOrderedOnes(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	for want, makers := range map[bool][]func(i int) string{
		true: {
			func(int) string { return fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()) },
			func(int) string { return fmt.Sprintf("%08x-0000-4000-8000-%012x", r.Uint32(), r.Uint32()) },
			func(int) string { return fmt.Sprintf("%019d", r.Int64()) },
		},
		false: {
			func(i int) string { return fmt.Sprintf("%08x-0000-7000-8000-%012x", 0x01940000+i, r.Uint32()) },
			func(i int) string { return fmt.Sprint(int64(1.8e18) + int64(i)<<22) },
			func(i int) string { return fmt.Sprintf("%c-visitor%d@example.com", 'a'+i%26, i) },
			func(i int) string { return fmt.Sprintf("%04d", i) },
		},
	} {
		for _, maker := range makers {
			keys := make([]string, 500)
			for i := range keys {
				keys[i] = maker(i)
			}
			slices.Sort(keys)
			slices.Reverse(keys[5:])
			if random(keys[:10]) != want {
				t.Errorf("random is not %v for %q", want, keys[:10])
			}
		}
	}
}
