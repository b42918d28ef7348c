; The procedures written in Scheme. The build puts this file into the interpreter.

(define eqv? eq?)
(define (zero? n) (= n 0))
(define (even? n) (= (remainder n 2) 0))
(define (odd? n) (not (even? n)))
(define (abs n) (if (< n 0) (- n) n))
(define (cadr x) (car (cdr x)))
(define (cddr x) (cdr (cdr x)))
(define (caddr x) (car (cddr x)))
(define (newline . port) (apply display "\n" port))

(define (fold f result xs)
  (if (null? xs) result (fold f (f (car xs) result) (cdr xs))))
(define (reverse xs) (fold cons '() xs))
(define (map f xs) (reverse (fold (lambda (x ys) (cons (f x) ys)) '() xs)))
(define (for-each f xs) (unless (null? xs) (f (car xs)) (for-each f (cdr xs))))
(define (filter keep? xs) (reverse (fold (lambda (x ys) (if (keep? x) (cons x ys) ys)) '() xs)))
(define (append . lists)
  (let ((lists (reverse lists)))
    (if (null? lists)
        '()
        (fold (lambda (xs ys) (fold cons ys (reverse xs))) (car lists) (cdr lists)))))
(define (assq key pairs)
  (cond ((null? pairs) #f)
        ((eq? (car (car pairs)) key) (car pairs))
        (else (assq key (cdr pairs)))))
(define (vector->list v)
  (do ((i (vector-length v) (- i 1)) (xs '() (cons (vector-ref v (- i 1)) xs))) ((= i 0) xs)))
(define (list->vector xs) (apply vector xs))

(define (equal? a b)
  (cond ((eq? a b) #t)
        ((pair? a) (and (pair? b) (equal? (car a) (car b)) (equal? (cdr a) (cdr b))))
        ((string? a) (and (string? b) (string=? a b)))
        (else (and (vector? a) (vector? b) (equal? (vector->list a) (vector->list b))))))

; Displays its arguments on one line.
(define (print . xs) (for-each display xs) (newline))

; The program's first argument, which has to be a positive integer, or else the default.
(define (size-argument default)
  (let ((size (if (null? arguments) default (string->number (car arguments)))))
    (if (and size (> size 0)) size (error "the size is not a positive integer" (car arguments)))))
