package label

import "example.com/shop/stock"

func For(name string, count int) string { // once
	return name + ": " + stock.Level(count) // once
}
