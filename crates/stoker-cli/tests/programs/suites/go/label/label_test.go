package label

import (
	"os"
	"testing"
)

func TestLow(t *testing.T) {
	if _, err := os.Stat("label.go"); err != nil || For("tea", 3) != "tea: low" {
		t.Fail() // never
	}
}
