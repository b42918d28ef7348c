; Merge-sorts a list in place, so that most of the work is stores into old pairs.
; The size is the length of the list.

(define size (size-argument 300000))

(define (random-list n)
  (do ((i 0 (+ i 1))
       (seed 1 (remainder (* seed 48271) 2147483647))
       (items '() (cons (cons seed i) items)))
      ((= i n) items)))

(define (merge! a b)
  (let ((head (cons #f '())))
    (let next ((last head) (a a) (b b))
      (cond ((null? a) (set-cdr! last b))
            ((null? b) (set-cdr! last a))
            ((< (car (car b)) (car (car a))) (set-cdr! last b) (next b a (cdr b)))
            (else (set-cdr! last a) (next a (cdr a) b))))
    (cdr head)))

(define (sort! items)
  (define (take! n)
    (if (= n 1)
        (let ((first items))
          (set! items (cdr items))
          (set-cdr! first '())
          first)
        (let* ((half (quotient n 2)) (left (take! half)))
          (merge! left (take! (- n half))))))
  (take! (length items)))

(define sorted (sort! (random-list size)))

(print (length sorted) " items, from " (car sorted) " to " (car (reverse sorted)))
(print "checksum " (fold (lambda (item sum) (remainder (+ (* sum 31) (cdr item)) 1000003)) 0 sorted))
