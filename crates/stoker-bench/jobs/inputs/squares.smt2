; Is a difference of squares always the product of the sum and the difference? It is, so this is unsatisfiable.
(set-logic QF_BV)
(declare-const a (_ BitVec 8))
(declare-const b (_ BitVec 8))
(assert (distinct (bvsub (bvmul a a) (bvmul b b)) (bvmul (bvadd a b) (bvsub a b))))
(check-sat)
