; Differentiates a formula again and again, and evaluates the results. Nearly everything dies young.
; The size is the number of rounds.

(define rounds (size-argument 15000))

(define (sum a b)
  (cond ((eq? a 0) b) ((eq? b 0) a) (else (list '+ a b))))

(define (product a b)
  (cond ((or (eq? a 0) (eq? b 0)) 0) ((eq? a 1) b) ((eq? b 1) a) (else (list '* a b))))

(define (derive e)
  (cond ((not (pair? e)) (if (eq? e 'x) 1 0))
        ((eq? (car e) '+) (apply sum (map derive (cdr e))))
        (else (let ((a (cadr e)) (b (caddr e)))
                (sum (product (derive a) b) (product a (derive b)))))))

(define (evaluate e x)
  (cond ((number? e) e)
        ((symbol? e) x)
        (else (apply (if (eq? (car e) '+) + *) (map (lambda (e) (evaluate e x)) (cdr e))))))

(define (formula k)
  (let ((line (list '+ 'x k)))
    (list '* (list '* line line) (list '* '(+ (* 3 x) 2) '(* x x)))))

(print (derive (formula 7)))
(do ((k 1 (+ k 1))
     (total 0 (+ total (evaluate (derive (derive (derive (formula k)))) (remainder k 10)))))
    ((> k rounds) (print "the third derivatives add up to " total)))
