; Lists every way to place queens so that none attacks another. The size is the side of the board.

(define side (size-argument 12))

(define (safe? column placed)
  (let check ((placed placed) (distance 1))
    (or (null? placed)
        (and (not (= (abs (- column (car placed))) distance))
             (check (cdr placed) (+ distance 1))))))

(define (solve free placed solutions)
  (if (null? free)
      (cons placed solutions)
      (fold (lambda (column solutions)
              (if (safe? column placed)
                  (solve (filter (lambda (other) (not (= other column))) free)
                         (cons column placed)
                         solutions)
                  solutions))
            solutions
            free)))

(define columns (do ((i side (- i 1)) (all '() (cons i all))) ((= i 0) all)))
(define solutions (solve columns '() '()))

(print (length solutions) " solutions")
(unless (null? solutions) (print "the last is " (car solutions)))
