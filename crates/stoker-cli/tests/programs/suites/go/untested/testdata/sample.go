package sample

func Sample() {} // no code
