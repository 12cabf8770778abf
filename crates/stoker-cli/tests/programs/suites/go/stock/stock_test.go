package stock

import "testing"

func TestEmpty(t *testing.T) {
	t.TempDir()
	if Level(0) != "empty" || Total([]int{1, 2, 3}) != 6 { // once
		t.Fail() // never
	}
}
