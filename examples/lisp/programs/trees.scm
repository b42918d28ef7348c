; Builds and drops binary trees of many depths beside one that lives throughout.
; The size is the depth of the largest.

(define depth (size-argument 16))

(define (grow depth)
  (if (= depth 0)
      (cons '() '())
      (cons (grow (- depth 1)) (grow (- depth 1)))))

(define (nodes tree)
  (if (null? tree) 0 (+ 1 (+ (nodes (car tree)) (nodes (cdr tree))))))

(define lasting (grow depth))

(do ((d depth (- d 3)) (copies 16 (* copies 8))) ((< d 3))
  (do ((i 0 (+ i 1)) (total 0 (+ total (nodes (grow d)))))
      ((= i copies) (print copies " trees of depth " d " have " total " nodes"))))

(print "the lasting tree has " (nodes lasting) " nodes")
