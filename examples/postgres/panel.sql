-- For a Grafana time series panel: a line for each pump.
SELECT $__timeGroupAlias(_time, $__interval), pump AS metric, avg(bar) AS bar
FROM readings
WHERE $__timeFilter(_time) AND _quality_status = 'good'
GROUP BY 1, 2
ORDER BY 1
